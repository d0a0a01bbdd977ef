// SPDX-License-Identifier: GPL-2.0-only
#include "sim/names.h"

#define POLL_GAP_NS (50 * NSEC_PER_MSEC)

void sim_list_switches(const struct fabric *fabric, struct switch_names *names)
{
	const struct address_plan *plan = &fabric->config.addresses;
	const struct topo *topo = fabric->topo;

	for (uint32_t link = 0; link < topo->nr_links; link++) {
		struct link_key key = { .to = address_of_hop(topo, plan, link) };
		uint32_t level = fabric_link_end(topo, link).level;
		bool loopback = plan->loopbacks & 1U << level;
		char *port;

		if (!level || (!loopback && plan->one_gateway && topo_is_host_link(topo, link)))
			continue;
		name_table_set(&names->switches, &key, link_end_name(topo, link).text);
		if (loopback)
			continue;
		port = xasprintf("to-%s", link_end_name(topo, link ^ 1).text);
		name_table_set(&names->ports, &key, port);
		free(port);
	}
}

json_t *sim_scan(struct sim_host *host, const char *command, json_t *args, struct error *err)
{
	json_t *result;

	args = args ?: json_object();
	json_object_set_new(args, "fresh", json_true());
	while ((result = sim_command(host, command, json_copy(args), err)) &&
	       json_object_get(result, "running")) {
		json_decref(result);
		json_object_del(args, "fresh");
		sim_run(host->sim, POLL_GAP_NS);
	}
	json_decref(args);
	return result;
}
