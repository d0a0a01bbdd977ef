// SPDX-License-Identifier: GPL-2.0-only
#include "read_case.h"

static int describe(FILE *out, const char *path, const char *option, struct error *err)
{
	struct names hosts;
	int ret = read_hosts(&hosts, option ?: path, err);

	assert_true(!ret || !hosts.n);
	assert_int_equal(hosts.lines.n, hosts.n);
	for (size_t i = 0; i < hosts.n; i++)
		fprintf(out, "%s%s", i ? " " : "", hosts.at[i]);
	names_free(&hosts);
	return ret;
}

static void expect(const char *text, const char *expected)
{
	case_check(describe, text, NULL, expected);
}

static void test_saved_forms(void **state)
{
	expect("b\na\nb\n", "b a b");
	expect("\xef\xbb\xbf# hosts\r\n\r\n\tb  # first\r\n\"a\"\r\n,,\r\nb,", "b a b");
	expect("b\ra\r", "b a");
	expect("3\n0\n", "3 0");
	expect("a\r\n\r\nb c\r\n", "!:3: unexpected 'c'");
	case_check_bytes(describe, &(struct read_case){ "\xff\xfeh\0", "!UTF-16", NULL }, 4);
}

static void test_hostlists(void **state)
{
	expect("gpu[008-010,070],login", "gpu008 gpu009 gpu010 gpu070 login");
	expect("n[9-10, 1], m", "n9 n10 n1 m");
	expect("r[1-2]n[0-1]-ib", "r1n0-ib r1n1-ib r2n0-ib r2n1-ib");
	expect("a[1-2]b[1,2]c[1-2]", "a1b1c1 a1b1c2 a2b1c1 a2b1c2 a1b2c1 a1b2c2 a2b2c1 a2b2c2");
	expect("10.0.[1-2].2\n", "10.0.1.2 10.0.2.2");
	expect("[2-4]", "2 3 4");
	expect("n[3-1]", "!3-1 runs backwards");
	expect("n[1-3", "!expected ',' or ']'");
	expect("n[]", "!expected a number");
	expect("n[[1]]", "!expected a number");
	expect("n1]", "!is not a name");
	expect("10.0.0.[255-256]", "!'10.0.0.256' is not an IPv4");
}

static void test_mpi_hostfiles(void **state)
{
	expect("a slots=2 max_slots=8\nb SLOTS = 1\nc max-slots=2\nme@d", "a a b c c d");
	expect("a:2 binding=user:0,1\n10.0.0.1:2 ifhn=x\nn[1-2]:2",
	       "a a 10.0.0.1 10.0.0.1 n1 n1 n2 n2");
	expect("fd00::1:2\n[fd00::1]:2\n::1 slots=2\n[fd00::3]",
	       "fd00::1:2 fd00::1 fd00::1 ::1 ::1 fd00::3");
	expect("fd00::[1-2]:2", "fd00::1:2 fd00::2:2");
	expect("1:2:3:4:5:6:7:8:2", "!is not an IPv4 or IPv6");
	expect("a:2,b, me@n[1,2]:2,[fd00::1]:2", "a a b n1 n1 n2 n2 fd00::1 fd00::1");
	expect("a,b slots=2", "a a b b");
	expect("a:2 slots=2", "!given twice");
	expect("a slots=0", "!'0' is not a whole number");
	expect("a slot=2", "!unknown key 'slot'");
	expect(":2", "!names no host");
}

static void test_doubtful_lines(void **state)
{
	expect("a 4", "!unexpected '4'");
	expect("a,4", "!'4' follows 'a'");
	expect("host\n0\n", "!:2: '0' follows 'host'");
	expect("a\n#include more\n", "!:2: #include is not followed");
	expect("a\n#include the spares too\n# include b\n", "a");
	expect("^a", "!is not a name");
	expect("# none\n", "!names no host");
	case_check(describe, "", "/", "!cannot read");
	case_check(describe, "", "/dev/null/hosts", "!cannot open");
}

static void test_limits(void **state)
{
	char name[READ_MAX_NAME + 8];

	expect("n[0-1048576]", "!more than 1048576 hosts");
	expect("n[0-999999999999999999]x[0-999999999999999999]", "!more than 1048576 hosts");
	expect("n[1-65536]x[1-65536]y[1-65536]z[1-65536]", "!more than 1048576 hosts");
	expect("n[1-600000] rails=*-a,*-b", "!more than 524288 hosts");
	expect("n[0-99999999999999999999]", "!1 to 18 digits");
	expect("n[1][1][1][1][1][1][1][1][1]", "!more than 8 brackets");
	expect("a\nb slots=1048576", "!:2: this line brings the ranks to 1048577");
	snprintf(name, sizeof(name), "n%0*d", READ_MAX_NAME - 1, 0);
	expect(name, name);
	snprintf(name, sizeof(name), "n%0*d[100]x", READ_MAX_NAME - 1, 0);
	expect(name, "!longer than 253");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_saved_forms),   cmocka_unit_test(test_hostlists),
		cmocka_unit_test(test_mpi_hostfiles), cmocka_unit_test(test_doubtful_lines),
		cmocka_unit_test(test_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
