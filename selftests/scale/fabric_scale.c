// SPDX-License-Identifier: GPL-2.0-only
/*
 * Usage: rocemp-fabric-scale TREE file|dns PAGE
 *
 * What "fabric show --html" costs the host that asks. That one runs the real engine. The others are
 * stand-ins, which answer as their agents would in a shuffled ring on two tiers, with names from a
 * file or from DNS. One uplink is lossy and one spine is dead, and each stand-in that has a path
 * there suspects both of its links. It prints JSON.
 */
#include <time.h>

#include "base/text.h"
#include "cli/fabric_page.h"
#include "formats/findings_record.h"
#include "formats/paths_record.h"
#include "sim/names.h"

#define DEAD_SPINE 1
#define LOSSY_SPINE 2
#define ROUND_TRIP_NS 200000

struct call {
	struct event event;
	struct call_config config;
};

static struct sim *sim;
static struct topo topo;
static uint32_t *ranks, *hosts; /* each is the other's inverse */
static bool by_dns;
static double stand_in_seconds;

static double cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void record_add_fault(json_t *findings, uint32_t path, enum health_state state)
{
	struct finding finding = { path,
				   .health = { .state = state, .ambiguous = true, .speed = 1 } };

	finding.health.loss_large = state == HEALTH_LOSSY ? 0.01 : 0;
	finding.health.lasting = true;
	finding.health.outages = state == HEALTH_DEAD;
	for (finding.hop = 1; finding.hop < 3; finding.hop++)
		json_array_append_new(findings, finding_pack(&finding, 0));
}

static void names_add_route(struct name_table *dns, uint32_t src, uint32_t dst,
			    const struct route *route, const struct addr *hops)
{
	uint32_t links[ROUTE_MAX_LINKS], n = topo_route_links(&topo, src, dst, route, links);

	for (uint32_t i = 0; by_dns && i + 1 < n; i++) {
		struct fabric_node end = fabric_link_end(&topo, links[i]);
		char *name = xasprintf("swp%u.%s%u.fabric.example",
				       fabric_link_end(&topo, links[i] ^ 1).number,
				       end.level == 1 ? "leaf" : "spine", end.number);

		name_table_set(dns, &(struct link_key){ .to = hops[i] }, name);
		free(name);
	}
}

static json_t *peer_record(uint32_t src, uint32_t dst, bool sends, struct name_table *dns)
{
	struct route route = { .height = topo_route_height(&topo, src, dst) };
	struct paths paths = { route.height > 1 ? topo.parents[1] : 1,
			       .nr_hops = 2 * route.height - 1 };
	json_t *marks = json_array(), *findings = json_array(), *record;
	struct addr peer = fabric_addr(&sim->fabric, dst);

	paths.hops = xcalloc((size_t)paths.n * paths.nr_hops, sizeof(*paths.hops));
	for (uint32_t i = 0; i < paths.n; i++) {
		bool dead = i == DEAD_SPINE, lossy = i == LOSSY_SPINE && src < topo.children[0];
		struct addr *hops = paths.hops + (size_t)i * paths.nr_hops;

		route.up[1] = i;
		address_hops(&topo, &sim->fabric.config.addresses, src, dst, &route, hops);
		names_add_route(dns, src, dst, &route, hops);
		if (dead || lossy)
			record_add_fault(findings, i, dead ? HEALTH_DEAD : HEALTH_LOSSY);
		json_array_append_new(
			marks,
			json_integer(dead ? 1 << MARK_OUT | 1 << MARK_DEAD :
					    1 << MARK_WORKS | 1 << MARK_ARRIVES |
						     1 << (lossy ? MARK_LOSES : MARK_CLEAN)));
	}
	record = paths_pack(&paths);
	json_object_update_new(record,
			       json_pack("{so so so s[s]}", "peer", addr_json(&peer), "marks",
					 marks, "findings", findings, "jobs", "ring"));
	if (sends)
		json_object_set_new(
			record, "flows",
			json_pack("[i]", src % paths.n == DEAD_SPINE ? 0 : src % paths.n));
	paths_free(&paths);
	return record;
}

static char *answer_text(uint32_t host)
{
	uint32_t n = topo.nr_endpoints, rank = ranks[host];
	struct name_table dns = {};
	json_t *answer = json_pack("{sb s[oo]}", "ready", true, "peers",
				   peer_record(host, hosts[(rank + 1) % n], true, &dns),
				   peer_record(host, hosts[(rank + n - 1) % n], false, &dns));
	char *text;

	json_object_set_new(answer, "dns", name_table_pack(&dns));
	text = json_dumps(answer, JSON_COMPACT);
	json_decref(answer);
	name_table_free(&dns);
	return text;
}

static void call_answer(struct event *event)
{
	const struct call *call = container_of(event, struct call, event);
	double began = cpu_seconds();
	char *text = answer_text(fabric_endpoint(&sim->fabric, &call->config.host));
	json_t *answer;

	stand_in_seconds += cpu_seconds() - began;
	answer = json_loads(text, 0, NULL);
	call->config.ended(call->config.context, answer, 0);
	json_decref(answer);
	free(text);
}

static struct call *stand_in_call(struct io *io, const struct call_config *config, json_t *request,
				  int *error)
{
	struct call *call =
		event_post(&sim->events, sizeof(*call), call_answer, sim_now(sim) + ROUND_TRIP_NS);

	call->config = *config;
	json_decref(request);
	return call;
}

/* Gives the addresses of all hosts. */
static json_t *ring_shuffle(void)
{
	json_t *addrs = json_array();
	uint64_t seed = 1;

	ranks = xcalloc(topo.nr_endpoints, sizeof(*ranks));
	hosts = xcalloc(topo.nr_endpoints, sizeof(*hosts));
	for (uint32_t i = 0; i < topo.nr_endpoints; i++) {
		uint32_t other = rng_below(&seed, i + 1);
		struct addr addr = fabric_addr(&sim->fabric, i);

		hosts[i] = hosts[other];
		hosts[other] = i;
		json_array_append_new(addrs, addr_json(&addr));
	}
	for (uint32_t i = 0; i < topo.nr_endpoints; i++)
		ranks[hosts[i]] = i;
	return addrs;
}

/* The report passes from the agent to the client as text. */
static json_t *show(const char *page, struct error *err)
{
	json_t *args = json_pack("{sb so}", "all", true, "hosts", ring_shuffle());
	json_t *report = sim_scan(sim_host(sim, 0), "fabric-show", args, err);
	char *text = json_dumps(report, JSON_COMPACT);

	json_decref(report);
	report = text ? json_loads(text, 0, NULL) : NULL;
	free(text);
	return report && !fabric_page_write(report, page, err) ? report : NULL;
}

int main(int argc, char **argv)
{
	struct sim_config config = { SIM_DEFAULTS };
	struct switch_names names = {};
	struct error err = { "give a tree of two tiers, file or dns, and a page" };
	json_t *report = NULL;
	double began = 0;

	config.fabric.topo = &topo;
	if (argc == 4 && !topo_parse(&topo, argv[1], &err) && topo.height == 2 &&
	    !fabric_check(&config.fabric, &err)) {
		sim = sim_create(&config);
		sim->ops.call_open = stand_in_call;
		by_dns = !strcmp(argv[2], "dns");
		if (!by_dns)
			sim_list_switches(&sim->fabric, &names);
		sim_host(sim, 0)->config.switch_names = &names;
		began = cpu_seconds();
		report = sim_engine_start(sim_host(sim, 0), &err) ? NULL : show(argv[3], &err);
	}
	if (!report) {
		fprintf(stderr, "rocemp-fabric-scale: %s\n", err.text);
		return 1;
	}
	json_object_del(report, "links");
	json_object_set_new(report, "cpu_seconds",
			    json_real(cpu_seconds() - began - stand_in_seconds));
	return json_dumpf(report, stdout, 0) || putchar('\n') < 0;
}
