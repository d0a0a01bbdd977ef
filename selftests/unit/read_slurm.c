// SPDX-License-Identifier: GPL-2.0-only
#include "read_case.h"

#define LEAVES "SwitchName=l0 Nodes=a,b\nSwitchName=l1 Nodes=c,d\n"
#define PODS \
	LEAVES "SwitchName=l2 Nodes=e\nSwitchName=p0 Switches=l0,l2\nSwitchName=p1 Switches=l1\n"

/* Each level as CHILDREN/PARENTS, and then the endpoints. */
static int describe(FILE *out, const char *path, const char *spines, struct error *err)
{
	struct names hosts;
	struct topo topo;
	int ret = read_slurm_topology(&topo, &hosts, path, spines, err);

	assert_int_equal(hosts.n, topo.nr_endpoints);
	for (unsigned int l = 0; l < topo.height; l++)
		fprintf(out, "%u/%u ", topo.children[l], topo.parents[l]);
	vec_for_each(name, &hosts)
		fputs(*name ?: "-", out);
	names_free(&hosts);
	topo_free(&topo);
	return ret;
}

static void expect(const char *text, const char *spines, const char *expected)
{
	case_check(describe, text, spines, expected);
}

static void test_spines_are_never_guessed(void **state)
{
	expect(LEAVES, NULL, "!give --spines N,");
	expect(LEAVES, "4", "2/1 2/4 abcd");
	expect(LEAVES "SwitchName=top Switches=l[0-1]", NULL, "!give --spines N,");
	expect(LEAVES "SwitchName=top Switches=l[0-1]", "3", "2/1 2/3 abcd");
	expect(LEAVES "SwitchName=s0 Switches=l[0-1]\nSwitchName=s1 Switches=l1,l0", NULL,
	       "2/1 2/2 abcd");
	expect(LEAVES "SwitchName=s0 Switches=l[0-1]\nSwitchName=s1 Switches=l0", NULL,
	       "!--spines");
	expect(LEAVES, "4,4", "!another number of levels");
	expect(LEAVES, "0", "!'0' is not a whole number");
	expect(PODS, "4", "!--spines N,N,");
	expect("SwitchName=l0 Nodes=a,b", NULL, "2/1 ab");
	expect("SwitchName=l0 Nodes=a,b", "2", "!drop --spines");
}

static void test_shapes(void **state)
{
	expect(PODS, "2,3", "2/1 2/2 2/3 abe-cd--");
	expect("SwitchName=l0 Nodes=a\nSwitchName=l1 Nodes=d,c,b", "2", "3/1 2/2 a--dcb");
	expect(LEAVES "SwitchName=m0 Nodes=b,a\nSwitchName=m1 Nodes=c,d", "3", "2/2 2/3 abcd");
	expect(LEAVES "SwitchName=a0 Switches=l0\nSwitchName=a1 Switches=l0\n"
		      "SwitchName=a2 Switches=l1\nSwitchName=a3 Switches=l1\n"
		      "SwitchName=c0 Switches=a0,a2\nSwitchName=c1 Switches=a0,a2\n"
		      "SwitchName=c2 Switches=a1,a3\nSwitchName=c3 Switches=a1,a3\n",
	       NULL, "2/1 1/2 2/2 abcd");
}

static void test_saved_forms(void **state)
{
	expect("switchname=top SWITCHES = l[0-1] # root\r\n\r\nSwitchName=l0\tNodes=\"a,b\" "
	       "LinkSpeed=400\r\nSwitchName=l1 \\\r\n Nodes=c,\\\r\n d\r\n",
	       "2", "2/1 2/2 abcd");
	expect(LEAVES "SwitchName=top Level=1 LinkSpeed=1 Nodes=a,b,c,d Switches=l[0-1]", "2",
	       "2/1 2/2 abcd");
}

static void test_refusals(void **state)
{
	expect(LEAVES "SwitchName=x Switches=y\nSwitchName=y Switches=x", "2",
	       "!:3: x is below itself");
	expect("SwitchName=x Switches=x", "2", "!:1: x is below itself");
	expect(LEAVES "SwitchName=x Switches=l[0-2]", "2", "!:3: l2 has no SwitchName line");
	expect(LEAVES "SwitchName=x Switches=l0", "2", "!:2: l1 is below no switch");
	expect(LEAVES "SwitchName=x Switches=l0\nSwitchName=y Switches=x,l1", "2,2",
	       "!:4: y has children of levels");
	expect(LEAVES "SwitchName=l0 Nodes=e", "2", "!:3: switch l0 is defined on line 1");
	expect(LEAVES "SwitchName=l2 Nodes=d,e", "2", "!:2: d is in 2 Nodes= lists");
	expect(LEAVES "SwitchName=l2 Nodes=a,c\nSwitchName=l3 Nodes=b,d", "2", "!hosts differ");
	expect("SwitchName=l0 Nodes=a,b,a", NULL, "!lists a twice");
	expect("SwitchName=l0 Nodes=a Switches=b", NULL, "!not both");
	expect("SwitchName=l0 Nodes=", NULL, "!the list is empty");
	expect("SwitchName=l0 Nodes=a b", NULL, "!at 'b'");
	expect("SwitchName=l0 Nodes=a \\", NULL, "!ends with a backslash");
	expect("BlockName=b Nodes=a", NULL, "!unknown key 'BlockName'");
	expect("Include more.conf", NULL, "!Include is not followed");
	expect("", NULL, "!names no switch");
}

/* Switch i is above switch i + 1, and the last above @end. */
static void expect_chain(unsigned int n, const char *end, const char *expected)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	for (unsigned int i = 1; i < n; i++)
		fprintf(out, "SwitchName=s%u Switches=s%u\n", i, i + 1);
	fprintf(out, "SwitchName=s%u %s\n", n, end);
	fclose(out);
	expect(text, "1,1,1,1,1", expected);
	free(text);
}

static void test_limits(void **state)
{
	expect_chain(6, "Nodes=a", "1/1 1/1 1/1 1/1 1/1 1/1 a");
	expect_chain(7, "Nodes=a", "!limit of 6 levels");
	expect_chain(100, "Switches=s1", "!in a cycle");
	expect_chain(20000, "Nodes=a", "!limit of 6 levels");
	expect("SwitchName=l0 Nodes=n[0-9999999999]", NULL, "!:1: 'n[0-9999999999]' makes more");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_spines_are_never_guessed),
		cmocka_unit_test(test_shapes),
		cmocka_unit_test(test_saved_forms),
		cmocka_unit_test(test_refusals),
		cmocka_unit_test(test_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
