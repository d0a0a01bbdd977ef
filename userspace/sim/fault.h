/* SPDX-License-Identifier: GPL-2.0-only */
/* What can go wrong in a simulation, and how a user spells it. */
#ifndef ROCEMP_SIM_FAULT_H
#define ROCEMP_SIM_FAULT_H

#include "sim/sim.h"

#define FAULT_MAX_SECONDS 86400

#define FAULT_HELP                                                                             \
	"A FAULT is KIND:PLACE[@WHEN], such as dead:s2.0@5. WHEN is in seconds after the\n"    \
	"plans are in force (default 0), or 'boot' for before the agents start.\n"             \
	"  dead, shut          cables drop all packets; with shut, routes avoid them\n"        \
	"  lossy=P, slow=S     cables lose that share of packets, or keep that of line rate\n" \
	"  mute, rehash        switches send no ICMP, or draw a new seed for their hash\n"     \
	"  heal                cables and switches are sound again\n"                          \
	"  kill, restart       hosts' agents end, or start anew\n"                             \
	"PLACE is a NIC (h3), a switch (s2.0), the cables between two (s1.0-s2.3), 'all',\n"   \
	"or 'busiest': the cable between switches that rocemp's traffic has used most.\n"

enum fault_kind {
	FAULT_DEAD,
	FAULT_SHUT,
	FAULT_LOSSY,
	FAULT_SLOW,
	FAULT_MUTE,
	FAULT_REHASH,
	FAULT_HEAL,
	FAULT_KILL,
	FAULT_RESTART,
	NR_FAULT_KINDS
};

struct fault {
	enum fault_kind kind;
	double share; /* for lossy and slow */
	unsigned int nr_nodes; /* with 0 it strikes everywhere, and with 2 the cables between */
	struct fabric_node nodes[2];
	bool busiest; /* its nodes are found as it first strikes */
	bool at_boot;
	uint64_t at_ns;
};

int fault_parse(struct fault *fault, const char *text, const struct topo *topo, struct error *err);
/* Strikes now. It fails only if an engine does not start again. */
int fault_strike(struct fault *fault, struct sim *sim, struct error *err);

#endif
