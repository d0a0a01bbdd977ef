// SPDX-License-Identifier: GPL-2.0-only
/* Sets the paths that the flows have beside those that a plan would give them, in one model. */
#include "decide/plan.h"
#include "engine/report/views.h"
#include "engine/state/scan.h"
#include "model/fair.h"
#include "model/learned.h"

#define MAX_LINKS_SHOWN 1024
#define MAX_FLOWS_SHOWN 8

struct comparison {
	const struct engine *engine;
	const struct collision_scan *scan;
	struct pair_paths *traced; /* one a pair */
	struct learned learned;
	struct flows flows;
	size_t nr_qps; /* that those stand for */
	VEC(struct route) routes; /* as they are now */
	VEC(uint32_t) pairs; /* of each flow */
	struct traffic traffic;
};

struct crowded {
	const struct learned_link *link;
	double load;
};

static void comparison_add_flow(struct comparison *c, const struct scan_flow *flow, uint32_t phase)
{
	const struct pair_paths *s = &c->traced[flow->pair];

	*vec_push(&c->routes) = s->routes[flow->path];
	*vec_push(&c->pairs) = flow->pair;
	*vec_push(&c->flows) = (struct flow){
		.src = c->learned.endpoints[s->src],
		.dst = c->learned.endpoints[s->dst],
		.phase = phase,
		.bytes = 1,
		.choices = s->routes,
		.nr_choices = s->paths->n,
	};
}

/* A QP is a flow in each step in which its pair sends. */
static void comparison_list_flows(struct comparison *c)
{
	uint64_t used = 0;
	uint32_t phase = 0;

	vec_for_each(flow, &c->scan->flows) {
		if (!c->traced[flow->pair].routes)
			continue;
		used |= c->scan->pairs.at[flow->pair].steps;
		c->nr_qps++;
	}
	for (; used; used &= used - 1, phase++)
		vec_for_each(flow, &c->scan->flows)
			if (c->traced[flow->pair].routes && c->flows.n < SCAN_MAX_FLOWS &&
			    c->scan->pairs.at[flow->pair].steps & used & -used)
				comparison_add_flow(c, flow, phase);
}

static int crowded_compare(const void *a, const void *b)
{
	const struct crowded *x = a, *y = b;

	return COMPARE(y->load, x->load) ?: COMPARE(x->link->link, y->link->link);
}

static json_t *crowded_row(const struct topo *topo, const struct crowded *crowded)
{
	const struct learned_link *link = crowded->link;
	struct cable cable = topo_cable(topo, link->link / 2);

	return json_pack("{so so si ss sI s[]}", "from", addr_json(&link->from), "to",
			 addr_json(&link->to), "level", cable.level, "direction",
			 link->link % 2 ? "down" : "up", "load", (json_int_t)crowded->load,
			 "first_flows");
}

/* @rows has an entry for each link of the tree, which is NULL unless the link is listed. */
static void comparison_name_flows(const struct comparison *c, json_t **rows)
{
	struct scan_host *const *hosts = c->scan->scan->hosts.at;

	for (size_t f = 0; f < c->flows.n; f++) {
		const struct scan_pair *pair = &c->scan->pairs.at[c->pairs.at[f]];
		const struct flow *flow = &c->flows.at[f];
		uint32_t links[ROUTE_MAX_LINKS];
		unsigned int n = topo_route_links(&c->learned.topo, flow->src, flow->dst,
						  &c->routes.at[f], links);

		while (n--) {
			json_t *list = json_object_get(rows[links[n]], "first_flows");

			if (list && json_array_size(list) < MAX_FLOWS_SHOWN)
				json_array_append_new(
					list, json_pack("{so so}", "src",
							addr_json(&hosts[pair->src]->addr), "dst",
							addr_json(&hosts[pair->dst]->addr)));
		}
	}
}

/* A link has a collision if it carries more flows than the plan would put on any. */
static json_t *comparison_collisions(const struct comparison *c, const double *loads, double limit)
{
	const struct topo *topo = &c->learned.topo;
	json_t **rows = xcalloc(topo->nr_links, sizeof(json_t *)), *list = json_array();
	VEC(struct crowded) links = {};
	json_int_t n;

	vec_for_each(link, &c->learned.links)
		if (loads[link->link] > limit)
			*vec_push(&links) = (struct crowded){ link, loads[link->link] };
	if (links.n)
		qsort(links.at, links.n, sizeof(*links.at), crowded_compare);
	for (size_t i = 0; i < MIN(links.n, MAX_LINKS_SHOWN); i++) {
		rows[links.at[i].link->link] = crowded_row(topo, &links.at[i]);
		link_add_names(
			rows[links.at[i].link->link], c->engine, NULL, &links.at[i].link->from,
			&(struct link_key){ links.at[i].link->from, .to = links.at[i].link->to });
		json_array_append_new(list, rows[links.at[i].link->link]);
	}
	comparison_name_flows(c, rows);
	n = (json_int_t)links.n;
	vec_free(&links);
	free(rows);
	return json_pack("{sI so}", "collisions", n, "links", list);
}

static json_t *comparison_judge(struct comparison *c, struct error *err)
{
	const struct topo *topo = &c->learned.topo;
	double *loads, now, planned, ideal;
	struct plan plan;
	json_t *result;

	if (plan_make(&plan, &(struct plan_request){ .topo = topo, .flows = &c->flows }, err))
		return NULL;
	traffic_init(&c->traffic, topo, &c->flows);
	loads = load_links(&c->traffic, c->routes.at);
	ideal = fair_ideal_time(&c->traffic);
	now = fair_time(&c->traffic, c->routes.at);
	planned = fair_time(&c->traffic, plan.routes);
	result = json_pack("{sf sf sf sf sf}", "max_link_load", load_max(topo, loads),
			   "planned_link_load", plan.max_link_load, "share", ideal / now,
			   "planned_share", ideal / planned, "expected_gain", now / planned);
	json_object_update_new(result, comparison_collisions(c, loads, plan.max_link_load));
	traffic_free(&c->traffic);
	plan_free(&plan);
	free(loads);
	return result;
}

static json_t *comparison_run(struct comparison *c, struct error *err)
{
	const struct collision_scan *scan = c->scan;
	json_t *result;

	for (size_t i = 0; i < scan->pairs.n; i++)
		c->traced[i] = (struct pair_paths){ scan->pairs.at[i].src, scan->pairs.at[i].dst,
						    .paths = &scan->pairs.at[i].paths };
	if (learned_init(&c->learned, c->traced, scan->pairs.n, MAX(scan->scan->hosts.n, 1), 0,
			 err))
		return NULL;
	comparison_list_flows(c);
	result = c->flows.n ? comparison_judge(c, err) :
			      json_pack("{si s[]}", "collisions", 0, "links");
	scan_describe(scan->scan, result);
	json_set_count(result, "flows", c->nr_qps);
	json_set_count(result, "unplaced_flows", scan->nr_unplaced + scan->flows.n - c->nr_qps);
	json_object_set_new(result, "ambiguous", json_boolean(c->learned.ambiguous));
	return result;
}

static json_t *scan_report(const struct engine *engine, struct error *err)
{
	const struct collision_scan *scan = engine->collision_scan;
	struct comparison c = { engine, .scan = scan };
	json_t *result;

	if (scan_check_size(scan->scan, err))
		return NULL;
	c.traced = xcalloc(scan->pairs.n + 1, sizeof(*c.traced));
	result = comparison_run(&c, err);
	learned_free(&c.learned);
	free(c.traced);
	vec_free(&c.flows);
	vec_free(&c.routes);
	vec_free(&c.pairs);
	return result;
}

/* The client asks again until it is no longer running. */
int collision_show(struct request *request)
{
	const struct scan *scan = request->engine->collision_scan->scan;

	request->result = scan_is_running(scan) ? scan_progress(scan) :
						  scan_report(request->engine, request->err);
	return request->result ? 0 : -1;
}
