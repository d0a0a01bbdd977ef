/* SPDX-License-Identifier: GPL-2.0-only */
/* Names for a simulated fabric. Switch s2.1 is "s2.1", and its port towards s1.0 is "to-s1.0". */
#ifndef ROCEMP_SELFTESTS_NAMES_CASE_H
#define ROCEMP_SELFTESTS_NAMES_CASE_H

#include "model/hop_names.h"
#include "selftests/unit/engine_case.h"

static struct switch_names switch_file;

#define names_test(test) cmocka_unit_test_teardown(test, names_end)

static inline int names_end(void **state)
{
	engines_end(state);
	switch_names_free(&switch_file);
	return 0;
}

static inline struct node_text link_end_name(uint32_t link)
{
	struct fabric_node end = fabric_link_end(&topo, link);

	return topo_node_format(end.level, end.number);
}

static inline struct link_key link_end_key(uint32_t link)
{
	return (struct link_key){ .to = address_of_hop(&topo, &sim->fabric.config.addresses,
						       link) };
}

/* Gives every host a file with the addresses that belong to one switch. No engine runs yet. */
static inline void switch_file_give(void)
{
	const struct address_plan *plan = &sim->fabric.config.addresses;

	switch_names_free(&switch_file);
	for (uint32_t link = 0; link < topo.nr_links; link++) {
		struct link_key key = link_end_key(link);
		char *port = xasprintf("to-%s", link_end_name(link ^ 1).text);
		uint32_t level = fabric_link_end(&topo, link).level;
		bool loopback = plan->loopbacks & 1U << level;

		if (level && (loopback || !plan->one_gateway || !topo_is_host_link(&topo, link)))
			name_table_set(&switch_file.switches, &key, link_end_name(link).text);
		if (name_table_get(&switch_file.switches, &key) && !loopback)
			name_table_set(&switch_file.ports, &key, port);
		free(port);
	}
	for (uint32_t host = 0; host < topo_nr_hosts(&topo); host++)
		sim_host(sim, host)->config.switch_names = &switch_file;
}

/* Whether any of the strings in @list has @text in it. */
static inline bool list_says(const json_t *list, const char *text)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (strstr(json_string_value(json_array_get(list, i)), text))
			return true;
	return false;
}

#endif
