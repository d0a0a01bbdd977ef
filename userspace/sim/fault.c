// SPDX-License-Identifier: GPL-2.0-only
#include "sim/fault.h"

#include <ctype.h>

#define MIN_SHARE 0.000001
#define MIN_SPEED 0.001

static const char *const fault_names[NR_FAULT_KINDS] = {
	"dead", "shut", "lossy", "slow", "mute", "rehash", "heal", "kill", "restart",
};

static bool fault_has_node(const struct fault *fault, uint32_t level, uint32_t number)
{
	for (unsigned int i = 0; i < fault->nr_nodes; i++)
		if (fault->nodes[i].level == level && fault->nodes[i].number == number)
			return true;
	return !fault->nr_nodes;
}

static bool fault_has_cable(const struct fault *fault, const struct topo *topo, uint32_t number)
{
	struct cable cable = topo_cable(topo, number);
	unsigned int nr_ends = fault_has_node(fault, cable.level, cable.lower) +
			       fault_has_node(fault, cable.level + 1, cable.upper);

	return nr_ends >= fault->nr_nodes && topo_link_speed(topo, 2 * number) > 0;
}

static bool text_accept(const char **at, const char *word)
{
	if (strncmp(*at, word, strlen(word)) != 0)
		return false;
	*at += strlen(word);
	return true;
}

static bool text_number(const char **at, uint32_t *value, uint32_t min, uint32_t max)
{
	char *end;
	unsigned long number = strtoul(*at, &end, 10);

	if (!isdigit((unsigned char)**at) || number < min || number > max)
		return false;
	*value = number;
	*at = end;
	return true;
}

static bool text_real(const char **at, double *value, double min, double max)
{
	char *end;

	*value = strtod(*at, &end);
	if (end == *at || !(*value >= min && *value <= max))
		return false;
	*at = end;
	return true;
}

static int kind_parse(struct fault *fault, const char **at, struct error *err)
{
	double min;

	while (fault->kind < NR_FAULT_KINDS && !text_accept(at, fault_names[fault->kind]))
		fault->kind++;
	if (fault->kind == NR_FAULT_KINDS)
		return error_set(err, "expected dead, shut, lossy=P, slow=S, mute, rehash, heal, "
				      "kill or restart");
	min = fault->kind == FAULT_SLOW ? MIN_SPEED : MIN_SHARE;
	if ((fault->kind == FAULT_LOSSY || fault->kind == FAULT_SLOW) &&
	    (!text_accept(at, "=") || !text_real(at, &fault->share, min, 1 - MIN_SPEED)))
		return error_set(err, "expected '=' and a share from %g to %g", min, 1 - MIN_SPEED);
	return text_accept(at, ":") ? 0 : error_set(err, "expected ':' and a place");
}

static int node_parse(struct fabric_node *node, const char **at, const struct topo *topo,
		      struct error *err)
{
	if (text_accept(at, "h")) {
		if (!text_number(at, &node->number, 0, topo->nr_endpoints - 1))
			return error_set(err, "expected a NIC from h0 to h%u",
					 topo->nr_endpoints - 1);
		return 0;
	}
	if (!text_accept(at, "s"))
		return error_set(err,
				 "expected a place such as h0, s1.0, s1.0-s2.0, all or busiest");
	if (!text_number(at, &node->level, 1, topo_cabled_height(topo)))
		return error_set(err, "expected a level from 1 to %u", topo_cabled_height(topo));
	if (!text_accept(at, ".") ||
	    !text_number(at, &node->number, 0, topo_nr_nodes(topo, node->level) - 1))
		return error_set(err, "expected a switch from s%u.0 to s%u.%u", node->level,
				 node->level, topo_nr_nodes(topo, node->level) - 1);
	return 0;
}

static int place_parse(struct fault *fault, const char **at, const struct topo *topo,
		       struct error *err)
{
	if (text_accept(at, "all"))
		return 0;
	if (text_accept(at, "busiest")) {
		fault->busiest = true;
		fault->nr_nodes = 2;
		return topo_cabled_height(topo) > 1 ? 0 : error_set(err, "no cable joins switches");
	}
	do {
		if (node_parse(&fault->nodes[fault->nr_nodes++], at, topo, err))
			return -1;
	} while (fault->nr_nodes < 2 && text_accept(at, "-"));
	for (uint32_t cable = 0; cable < topo->nr_links / 2; cable++)
		if (fault_has_cable(fault, topo, cable))
			return 0;
	return error_set(err, "there is no cable; 'rocemp topo --edges' lists all");
}

static int time_parse(struct fault *fault, const char **at, struct error *err)
{
	double seconds = 0;

	if (text_accept(at, "@boot"))
		fault->at_boot = true;
	else if (text_accept(at, "@") && !text_real(at, &seconds, 0, FAULT_MAX_SECONDS))
		return error_set(err, "expected 'boot', or seconds from 0 to %d",
				 FAULT_MAX_SECONDS);
	fault->at_ns = SIM_SECONDS(seconds);
	return **at ? error_set(err, "expected '@' and a time, or the end") : 0;
}

static int fault_check(const struct fault *fault, struct error *err)
{
	bool of_switches = fault->kind == FAULT_MUTE || fault->kind == FAULT_REHASH;
	bool of_hosts = fault->kind == FAULT_KILL || fault->kind == FAULT_RESTART;

	if (of_switches && fault->nr_nodes && (fault->nr_nodes > 1 || !fault->nodes->level))
		return error_set(err, "it strikes switches; name one, or all");
	if (of_hosts && fault->nr_nodes && (fault->nr_nodes > 1 || fault->nodes->level))
		return error_set(err, "it strikes hosts; name a NIC of one, or all");
	if (fault->at_boot && (of_hosts || fault->busiest))
		return error_set(err, "nothing runs at boot; give a time in seconds");
	return 0;
}

int fault_parse(struct fault *fault, const char *text, const struct topo *topo, struct error *err)
{
	const char *at = text;

	*fault = (struct fault){};
	if (kind_parse(fault, &at, err) || place_parse(fault, &at, topo, err) ||
	    time_parse(fault, &at, err))
		return error_prefix(err, "fault '%.80s', column %td: ", text, at - text + 1);
	return fault_check(fault, err) ? error_prefix(err, "fault '%.80s': ", text) : 0;
}

static void fault_find_busiest(struct fault *fault, struct sim *sim)
{
	const struct fabric *fabric = &sim->fabric;
	uint32_t busiest = 2 * fabric->topo->first_cable[1];

	fluid_settle(&sim->fluid);
	for (uint32_t link = busiest; link < fabric->topo->nr_links; link++)
		if (fabric->links[link].bytes > fabric->links[busiest].bytes)
			busiest = link;
	fault->nodes[0] = fabric->links[busiest].end;
	fault->nodes[1] = fabric->links[busiest ^ 1].end;
	fault->busiest = false;
}

static void cable_strike(const struct fault *fault, struct sim *sim, uint32_t cable)
{
	struct fabric *fabric = &sim->fabric;
	struct fabric_link *up = &fabric->links[(size_t)2 * cable];
	bool was_shut = up->shut;

	for (struct fabric_link *link = up; link < up + 2; link++) {
		if (fault->kind == FAULT_DEAD) {
			link->dead = true;
		} else if (fault->kind == FAULT_LOSSY) {
			link->loss = fault->share;
		} else if (fault->kind == FAULT_SLOW) {
			link->speed = fault->share;
		} else if (fault->kind == FAULT_HEAL) {
			link->dead = false;
			link->loss = 0;
			link->speed = topo_link_speed(fabric->topo, 2 * cable);
		}
	}
	if (fault->kind == FAULT_SHUT || fault->kind == FAULT_HEAL)
		fabric_shut(fabric, cable, fault->kind == FAULT_SHUT);
	if (up->shut != was_shut && topo_is_host_link(fabric->topo, 2 * cable)) {
		struct sim_nic *nic = sim_nic(sim, cable);

		nic->nic.up = !up->shut;
		sim_nic_changed(nic);
	}
}

static void switch_strike(const struct fault *fault, struct fabric_switch *sw)
{
	if (fault->kind == FAULT_REHASH)
		sw->seed = mix64(sw->seed + 1);
	else if (fault->kind == FAULT_MUTE || fault->kind == FAULT_HEAL)
		sw->mute = fault->kind == FAULT_MUTE;
}

/* A host that has never had an engine gets none. */
static int hosts_strike(const struct fault *fault, struct sim *sim, struct error *err)
{
	const struct topo *topo = sim->fabric.topo;
	uint32_t rail, named = sim_host_of(topo, fault->nodes->number, &rail);

	for (uint32_t i = 0; i < topo_nr_hosts(topo); i++) {
		struct sim_host *host = sim->hosts[i];

		if (!host || !host->has_run || (fault->nr_nodes && i != named))
			continue;
		sim_engine_stop(host);
		if (fault->kind == FAULT_RESTART && sim_engine_start(host, err))
			return -1;
	}
	return 0;
}

int fault_strike(struct fault *fault, struct sim *sim, struct error *err)
{
	const struct topo *topo = sim->fabric.topo;

	if (fault->kind == FAULT_KILL || fault->kind == FAULT_RESTART)
		return hosts_strike(fault, sim, err);
	if (fault->busiest)
		fault_find_busiest(fault, sim);
	for (uint32_t cable = 0; cable < topo->nr_links / 2; cable++)
		if (fault_has_cable(fault, topo, cable))
			cable_strike(fault, sim, cable);
	for (uint32_t level = 1; fault->nr_nodes < 2 && level <= topo->height; level++)
		for (uint32_t i = 0; i < topo_nr_nodes(topo, level); i++)
			if (fault_has_node(fault, level, i))
				switch_strike(fault, &sim->fabric.switches[level][i]);
	fluid_reroute(&sim->fluid);
	return 0;
}
