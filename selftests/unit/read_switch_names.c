// SPDX-License-Identifier: GPL-2.0-only
#include "formats/switch_names.h"
#include "read_case.h"

static int describe(FILE *out, const char *path, const char *option, struct error *err)
{
	struct switch_names file;
	int ret = read_switch_names(&file, path, err);

	for (uint32_t i = 0; i < file.switches.keys.n; i++) {
		const struct link_key *key = intern_key(&file.switches.keys, i);
		struct hop_name name = hop_name(&(struct name_sources){ .file = &file }, key);

		fprintf(out, "%s=%s;", addr_str(&key->to), hop_format(&name).text);
	}
	switch_names_free(&file);
	return ret;
}

static void expect(const char *text, const char *expected)
{
	case_check(describe, text, NULL, expected);
}

static void files_as_inventories_export_them_read_alike(void **state)
{
	static const char *const texts[] = {
		"10.0.0.1 leaf1 Eth1/1\nfd00::1 spine\n",
		"\xef\xbb\xbf# mine\r\n\r\n 10.0.0.1\tleaf1\tEth1/1 # up\r\nFD00:0::1\tspine",
		"IP Address,Device,Interface\n10.0.0.1/31,leaf1,Eth1/1\nfd00::1/128,spine,\n,,\n",
		"\"10.0.0.1\"; \"leaf1\"; \"Eth1/1\";\nfd00::1;spine\nfd00::1;spine\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		expect(texts[i], "10.0.0.1=leaf1:Eth1/1;fd00::1=spine;");
	expect("10.0.0.1 \"leaf 1\" \"Eth 1\"\n10.0.0.3,leaf 1,Eth 2",
	       "10.0.0.1=leaf 1:Eth 1;10.0.0.3=leaf 1:Eth 2;");
}

static void doubtful_lines_are_refused(void **state)
{
	char *longest = xasprintf("10.0.0.1 a %064d", 0);

	expect("leaf1 swp1 10.0.0.1", "!:1: 'leaf1' is no address");
	expect("address,port,switch\n10.0.0.1,swp1,leaf1", "!:1: 'address' is no address");
	expect("10.0.0.1 a\n10.0.0.3", "!:2: write ADDRESS SWITCH");
	expect("10.0.0.1 leaf 1 swp1", "!quote a name");
	expect("10.0.0.1/x a", "!is no address");
	expect("10.0.0.1 a\n10.0.0.1 b", "!:2: 10.0.0.1 is an address of 'a' already");
	expect("10.0.0.1 a p\n10.0.0.1 a q", "!already");
	expect("10.0.0.1,#N/A", "!spreadsheet");
	expect("10.0.0.1 a\033[2J", "!byte 0x1b");
	expect(longest, "!at most 63");
	free(longest);
}

static void a_record_in_dns_gives_the_port_where_custom_puts_it(void **state)
{
	static const char *const cases[][2] = {
		{ "swp12.spine3.example", "spine3.example:swp12" },
		{ "Et-0-0-1.spine3", "spine3:Et-0-0-1" },
		{ "spine3.example", "spine3.example" },
		{ "pod1.example", "pod1.example" },
		{ "eth0", "eth0" },
		{ "a\033\n\xff", "a???" },
		{ "", "10.0.0.1" },
	};
	struct name_table dns = {};
	struct link_key key = {};

	assert_true(addr_parse(&key.to, "10.0.0.1"));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct hop_name name;

		name_table_set(&dns, &key, cases[i][0]);
		name = hop_name(&(struct name_sources){ .dns = &dns }, &key);
		assert_string_equal(hop_format(&name).text, cases[i][1]);
	}
	name_table_free(&dns);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(files_as_inventories_export_them_read_alike),
		cmocka_unit_test(doubtful_lines_are_refused),
		cmocka_unit_test(a_record_in_dns_gives_the_port_where_custom_puts_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
