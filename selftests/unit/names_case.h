/* SPDX-License-Identifier: GPL-2.0-only */
/* For tests whose engines have names for the simulated switches. */
#ifndef ROCEMP_SELFTESTS_NAMES_CASE_H
#define ROCEMP_SELFTESTS_NAMES_CASE_H

#include "sim/names.h"
#include "selftests/unit/engine_case.h"

static struct switch_names switch_file;

#define names_test(test) cmocka_unit_test_teardown(test, names_end)

static inline int names_end(void **state)
{
	engines_end(state);
	switch_names_free(&switch_file);
	return 0;
}

static inline struct link_key link_end_key(uint32_t link)
{
	return (struct link_key){ .to = address_of_hop(&topo, &sim->fabric.config.addresses,
						       link) };
}

/* Gives every host a file with the addresses that belong to one switch. No engine runs yet. */
static inline void switch_file_give(void)
{
	switch_names_free(&switch_file);
	sim_list_switches(&sim->fabric, &switch_file);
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
