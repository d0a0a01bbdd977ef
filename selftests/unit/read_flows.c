// SPDX-License-Identifier: GPL-2.0-only
#include <inttypes.h>

#include "formats/names.h"
#include "read_case.h"

static int describe(FILE *out, const char *path, const char *option, struct error *err)
{
	struct names hosts;
	struct flows flows;
	int ret = read_flows(&flows, &hosts, path, err);

	assert_true(!ret || (!hosts.n && !flows.n));
	assert_int_equal(hosts.lines.n, hosts.n);
	vec_for_each(flow, &flows)
		fprintf(out, "%s %s %" PRIu64 " %u;", hosts.at[flow->src], hosts.at[flow->dst],
			flow->bytes, flow->phase);
	names_free(&hosts);
	vec_free(&flows);
	return ret;
}

static void expect(const char *text, const char *expected)
{
	case_check(describe, text, NULL, expected);
}

static void test_fields(void **state)
{
	expect("a b\na b\n", "a b 1048576 0;a b 1048576 0;");
	expect("a b 1 70\nb a 2 5\na a 3 70\nb c 0 6\n", "a b 1 1;b a 2 0;a a 3 1;");
	expect("a b 2K\na b 2kB\na b 1GiB\na b 7B",
	       "a b 2048 0;a b 2000 0;a b 1073741824 0;a b 7 0;");
}

static void test_saved_forms(void **state)
{
	expect("\xef\xbb\xbfSRC,DST,Bytes\r\n\"a\", b ,5,\r\n,,,\r\n", "a b 5 0;");
	expect("phase,to,from\n3,a,b\nsrc dst size\na b 2", "b a 1048576 1;a b 2 0;");
	expect("a b 4096.0\na b 1.048576E+06\na b 1.5K", "a b 4096 0;a b 1048576 0;a b 1536 0;");
	expect("a;b;5;0;;\n", "a b 5 0;");
	expect(" a\t\tb\t5 # five\n", "a b 5 0;");
}

static void test_one_host_in_many_spellings(void **state)
{
	expect("Gpu1 fd00::a 1\nFD00:0::000A gPU1 1", "Gpu1 fd00::a 1 0;fd00::a Gpu1 1 0;");
	expect("07 0 1\n00 7 1", "07 0 1 0;0 07 1 0;");
	expect("n07 n7 1", "n07 n7 1 0;");
}

static void test_doubtful_lines(void **state)
{
	expect("a b\nc\n", "!:2: a flow needs two hosts");
	expect("a b 1,000", "!is not a name");
	expect("a;b;1,5", "!the size '1,5'");
	expect("a b 1.5", "!the size '1.5'");
	expect("a b 1.000", "!the size '1.000'");
	expect("a b 1e999", "!the size '1e999'");
	expect("a b 0x10", "!the size '0x10'");
	expect("a b 1\xc2\xa0"
	       "000",
	       "!no-break space");
	expect("a b -1", "!the size '-1'");
	expect("a b 2T", "!the size '2T'");
	expect("a b 99999999999999999999", "!the size");
	expect("a b 1 M", "!the phase 'M'");
	expect("a b 1 0 x", "!unexpected 'x'");
	expect("src dst nbytes\na b 1", "!column 3 is headed 'nbytes'");
	expect("src src\na b", "!column 2 is headed 'src'");
	expect("src dst\na b 1", "!'1' is in a column with no heading");
	expect("left right\n0 1", "!:2: '0' follows 'left'");
	expect("a,b,,0", "!:1: the size is empty");
	expect("src,dst,bytes\na,b,", "!:2: the size is empty");
	expect("a,b,#N/A", "!the size '#N/A'");
	expect("a b 0", "!holds no flow");
}

/* Enough names that some share a 32-bit hash. */
static void test_names_stay_apart(void **state)
{
	struct name_set set = {};
	char name[16];

	for (uint32_t i = 0; i < 200000; i++) {
		snprintf(name, sizeof(name), "n%u", i);
		assert_int_equal(name_set_add(&set, name), i);
	}
	assert_int_equal(name_set_find(&set, "N199999"), 199999);
	assert_int_equal(name_set_find(&set, "n200000"), INTERN_NONE);
	name_set_free(&set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_fields),
		cmocka_unit_test(test_saved_forms),
		cmocka_unit_test(test_one_host_in_many_spellings),
		cmocka_unit_test(test_doubtful_lines),
		cmocka_unit_test(test_names_stay_apart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
