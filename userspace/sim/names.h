/* SPDX-License-Identifier: GPL-2.0-only */
/* The names that an operator would give a simulated fabric, and the view that they lead to. */
#ifndef ROCEMP_SIM_NAMES_H
#define ROCEMP_SIM_NAMES_H

#include "model/hop_names.h"
#include "sim/sim.h"

/* Lists each address that one switch has to itself. The port of s2.1 towards s1.0 is "to-s1.0". */
void sim_list_switches(const struct fabric *fabric, struct switch_names *names);
/* Takes @args, and runs the simulation until a command that asks other agents has ended. */
json_t *sim_scan(struct sim_host *host, const char *command, json_t *args, struct error *err);

static inline struct node_text link_end_name(const struct topo *topo, uint32_t link)
{
	struct fabric_node end = fabric_link_end(topo, link);

	return topo_node_format(end.level, end.number);
}

#endif
