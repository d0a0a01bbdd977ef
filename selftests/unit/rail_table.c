// SPDX-License-Identifier: GPL-2.0-only
/* The hosts' NICs are put on rails by name, and otherwise in order. */
#include "formats/rail_table.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <cmocka.h>

#define NIC(dev, address) "{\"dev\": \"" dev "\", \"address\": \"" address "\"}"

static void assert_line(const char *reports, size_t host, const char *expected)
{
	json_t *list = json_loads(reports, 0, NULL), *table = rail_table_make(list);
	char *line = rail_table_line("h", json_array_get(table, host));

	assert_int_equal(json_array_size(table), 2);
	assert_string_equal(line ?: "none", expected);
	free(line);
	json_decref(table);
	json_decref(list);
}

#define FULL "[" NIC("a", "10.0.0.2") "," NIC("b", "10.1.0.2") "]"

static void a_lost_nic_leaves_a_gap(void **state)
{
	assert_line("[[" NIC("b", "10.1.1.2") "]," FULL "]", 0, "h rails=-,10.1.1.2");
	assert_line("[[" NIC("b", "10.1.1.2") "]," FULL "]", 1, "h rails=10.0.0.2,10.1.0.2");
}

static void other_names_go_in_order(void **state)
{
	assert_line("[" FULL ",[" NIC("b", "10.0.1.2") "," NIC("c", "10.1.1.2") "]]", 1,
		    "h rails=10.0.1.2,10.1.1.2");
}

static void a_silent_host_has_no_line(void **state)
{
	assert_line("[" FULL ",null]", 1, "none");
}

static void only_addresses_reach_the_file(void **state)
{
	assert_line("[" FULL ",[" NIC("a", "10.0.1.2\\nevil") "]]", 1, "none");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_lost_nic_leaves_a_gap),
		cmocka_unit_test(other_names_go_in_order),
		cmocka_unit_test(a_silent_host_has_no_line),
		cmocka_unit_test(only_addresses_reach_the_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
