// SPDX-License-Identifier: GPL-2.0-only
#include "formats/hostlist.h"
#include "read_case.h"

#define LEAVES "SwitchName=l0 Nodes=a,b\nSwitchName=l1 Nodes=c,d\n"
#define PODS \
	LEAVES "SwitchName=l2 Nodes=e\nSwitchName=p0 Switches=l0,l2\nSwitchName=p1 Switches=l1\n"

/*
 * Each level as CHILDREN/PARENTS, and then the endpoints. @option is "SPINES[ JOB'S HOSTLIST]",
 * with
 * "-" for no spines.
 */
static int describe_tree(FILE *out, const char *path, const char *option, bool with_switches,
			 struct error *err)
{
	char *list = xstrdup(option ?: "-"), *spines = strsep(&list, " ");
	struct names hosts, job = {};
	struct fit_request request = { *spines == '-' ? NULL : spines, list ? &job : NULL, false };
	struct tree_details details;
	struct topo topo;
	int ret;

	assert_int_equal(hostlist_expand(&job, list ?: "", READ_MAX_HOSTS, err), 0);
	ret = read_slurm_topology(&topo, &hosts, &details, path, &request, err);
	assert_int_equal(hosts.n, topo.nr_endpoints);
	for (unsigned int l = 0; l < topo.height; l++)
		fprintf(out, "%u/%u ", topo.children[l], topo.parents[l]);
	vec_for_each(name, &hosts)
		fprintf(out, "%s%s", *name ?: "-", details.rails.nr_rails ? "," : "");
	for (unsigned int l = 1; with_switches && l <= topo.height; l++)
		vec_for_each(name, &details.switches[l])
			fprintf(out, " %s", *name ?: "-");
	tree_details_free(&details);
	names_free(&hosts);
	names_free(&job);
	topo_free(&topo);
	free(spines);
	return ret;
}

static int describe(FILE *out, const char *path, const char *option, struct error *err)
{
	return describe_tree(out, path, option, false, err);
}

static int describe_named(FILE *out, const char *path, const char *option, struct error *err)
{
	return describe_tree(out, path, option, true, err);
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

#define TOP LEAVES "SwitchName=top Switches=l[0-1]\n"
#define LOOSE TOP "SwitchName=spare Nodes=x,y\n"

static void test_only_the_job_need_fit(void **state)
{
	expect(LOOSE, "2 a,c,d", "2/1 2/2 a-cd");
	expect(LOOSE, "2 y,x", "2/1 xy");
	expect(LOOSE, "2 a,x", "!:4: x shares no switch with the job");
	expect(LOOSE, "2 a,z", "!'z' is not in");
	expect(TOP "SwitchName=x Switches=l0\nSwitchName=y Switches=x", "2 a,c", "1/1 2/2 ac");
	expect(TOP, "2 a,c", "2/1 2/2 abcd");
	expect(TOP, "- a,b", "2/1 ab");
	expect(TOP, "- a,c", "!give --spines N,");
	expect(TOP "SwitchName=root Switches=top", "2 a,c", "1/1 2/2 ac");
	expect(TOP "SwitchName=all Nodes=a,b,c,d", "2", "2/1 2/2 abcd");
}

static void test_whatever_slurm_accepts(void **state)
{
	expect(LEAVES "SwitchName=none\nSwitchName=top Switches=l0,l1,l0,none", "2",
	       "2/1 2/2 abcd");
	expect("SwitchName=l0 Nodes=\"a b,a\"\nSwitchName=l1 Nodes=\n#include old", NULL, "2/1 ab");
	expect("SwitchName=_sw:1/a Nodes=a\nSwitchName=_SW:1/a Nodes=b", "2", "1/1 2/2 ab");
	expect(LEAVES "SwitchName=x Switches=l0\nSwitchName=y Switches=x,l1", "2,3",
	       "2/1 1/2 2/3 abcd");
	expect(LEAVES "SwitchName=l2 Nodes=d,e", "2", "2/1 3/2 a,b,c,d.rail0,d.rail1,e,");
}

#define RAIL_LEAVES(second) \
	"SwitchName=l0 Nodes=a,b\nSwitchName=l1 Nodes=" second "\nSwitchName=l2 Nodes=a,b\n"

static void test_rails_and_names(void **state)
{
	case_check(describe_named, TOP, "2", "2/1 2/2 abcd l0 l1 - -");
	case_check(describe_named,
		   RAIL_LEAVES("a,b") "SwitchName=x Switches=l[0-2]\nSwitchName=y Switches=l[0-2]",
		   NULL, "2/1 3/2 a.rail0,b.rail0,a.rail1,b.rail1,a.rail2,b.rail2, l0 l1 l2 x y");
	expect(RAIL_LEAVES("b") "SwitchName=x Switches=l[0-2]", "4",
	       "2/1 3/4 a.rail0,b.rail0,a.rail2,b.rail2,b.rail1,-,");
	/* The second pod lists its switches the other way round. */
	case_check(describe_named,
		   LEAVES "SwitchName=a0 Switches=l0\nSwitchName=a1 Switches=l0\n"
			  "SwitchName=b1 Switches=l1\nSwitchName=b0 Switches=l1\n"
			  "SwitchName=c2 Switches=a1,b1\nSwitchName=c0 Switches=b0,a0\n"
			  "SwitchName=c1 Switches=a0,b0\nSwitchName=c3 Switches=a1,b1\n",
		   NULL, "2/1 1/2 2/2 abcd l0 l1 a0 a1 b0 b1 c0 c1 c2 c3");
}

#define YAML_TREE(name, flag, hosts)                                                  \
	"- topology: " name "\n  cluster_default: " flag "\n  tree:\n    switches:\n" \
	"      - switch: top\n        children: l[0-1]\n        nodes:\n"             \
	"      - {switch: l0, nodes: 'a,b'}\n      - switch: l1\n        nodes: " hosts "\n"
#define YAML_BLOCK "- topology: racks\n  cluster_default: true\n  block:\n    blocks: []\n"

static void test_yaml(void **state)
{
	expect("\xef\xbb\xbf# ours\r\n---\r\n" YAML_TREE("t", "true", "c,d # two"), "2",
	       "2/1 2/2 abcd");
	expect(YAML_BLOCK YAML_TREE("t", "false", "c"), "2", "2/1 2/2 abc-");
	expect(YAML_TREE("t", "false", "c") YAML_TREE("u", "True", "d"), "2", "2/1 2/2 abd-");
	expect(YAML_TREE("t", "false", "c") YAML_TREE("u", "true", "d"), "2 a,c", "2/1 2/2 abc-");
	expect(YAML_BLOCK, "2", "!no topology with a 'tree:'");
	expect("# ours\n\n" YAML_TREE("t", "true", "c[2-1]"), "2", "!:11: in 'c[2-1]'");
	expect(YAML_TREE("t", "true", "[c, d]"), "2", "!:9: switch l1 needs one hostlist");
	expect(YAML_TREE("t", "true", "c: d"), "2", "!:10: bad YAML");
	expect("- tree: {switches: [{nodes: a}]}", NULL, "!:1: expected 'switch: NAME'");
}

static void test_refusals(void **state)
{
	expect(LEAVES "SwitchName=x Switches=y\nSwitchName=y Switches=x", "2",
	       "!:3: x is below itself");
	expect("SwitchName=x Switches=x", "2", "!:1: x is below itself");
	expect(LEAVES "SwitchName=x Switches=l[0-2]", "2",
	       "!:3: l2 is listed as a child and never");
	expect(LEAVES "SwitchName=x Switches=l0", "2", "!:2: c shares no switch with the job");
	expect(LEAVES "SwitchName=l0 Nodes=e", "2", "!:3: switch l0 is defined at ");
	expect("SwitchName=l0 Nodes=a Switches=b", NULL, "!not both");
	expect("SwitchName=l0 Nodes=", NULL, "!no switch with hosts");
	expect("SwitchName=l0 Nodes=a b", NULL, "!at 'b'");
	expect("SwitchName=l0 Nodes=a \\", NULL, "!ends with a backslash");
	expect("Include /dev/null", NULL, "!not a regular file");
	expect("BlockName=b Nodes=a", NULL, "!unknown key 'BlockName'");
	expect("Include more.conf", NULL, "!:1: cannot include /proc/self/fd/more.conf");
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
	expect_chain(20000, "Nodes=a", "!limit of 32 levels");
	expect("SwitchName=l0 Nodes=n[0-9999999999]", NULL, "!:1: 'n[0-9999999999]' makes more");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_spines_are_never_guessed),
		cmocka_unit_test(test_shapes),
		cmocka_unit_test(test_saved_forms),
		cmocka_unit_test(test_only_the_job_need_fit),
		cmocka_unit_test(test_whatever_slurm_accepts),
		cmocka_unit_test(test_rails_and_names),
		cmocka_unit_test(test_yaml),
		cmocka_unit_test(test_refusals),
		cmocka_unit_test(test_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
