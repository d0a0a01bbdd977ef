// SPDX-License-Identifier: GPL-2.0-only
#include "engine/report/fabric_view.h"
#include "engine/report/views.h"
#include "engine/state/job.h"
#include "engine/state/naming.h"

static int link_compare(const void *a, const void *b)
{
	const struct learned_link *x = a, *y = b;

	return COMPARE(x->link, y->link);
}

static json_t *link_row(const struct fabric_view *view, const struct learned_link *link)
{
	struct cable cable = topo_cable(&view->learned.topo, link->link / 2);
	struct node_text ends[] = { topo_node_format(cable.level, cable.lower),
				    topo_node_format(cable.level + 1, cable.upper) };
	bool down = link->link % 2;

	return json_pack("{so so si ss ss ss sf}", "from", addr_json(&link->from), "to",
			 addr_json(&link->to), "level", cable.level, "direction",
			 down ? "down" : "up", "from_switch", ends[down].text, "to_switch",
			 ends[!down].text, "load", view->loads[link->link]);
}

/* A client that has asked for the jobs' layouts asks again until they have come. */
static bool request_awaits_layouts(struct request *request)
{
	const struct engine *engine = request->engine;
	size_t n = 0;

	vec_for_each(job, &engine->jobs)
		n += (*job)->layout_fetch != NULL;
	if (n && json_is_true(json_object_get(request->args, "whole")))
		request->result = json_pack("{sb sI}", "running", true, "hosts", (json_int_t)n);
	return request->result;
}

int link_show(struct request *request)
{
	struct fabric_view view;
	int ret;

	if (request_check_dev(request))
		return -1;
	if (request_awaits_layouts(request))
		return 0;
	ret = fabric_view_init(&view, request->engine, request->err);
	if (view.learned.links.n)
		qsort(view.learned.links.at, view.learned.links.n, sizeof(struct learned_link),
		      link_compare);
	vec_for_each(link, &view.learned.links) {
		json_t *row = link_row(&view, link);

		link_add_names(row, request->engine, NULL, &link->from,
			       &(struct link_key){ link->from, .to = link->to });
		json_array_append_new(request->rows, row);
	}
	links_add_health(request, request->rows);
	fabric_view_free(&view);
	return ret;
}

/* Gives [level, number, name] for the far end of each link, so switches repeat. */
static json_t *switches_pack(const struct engine *engine, const struct learned *learned)
{
	json_t *switches = json_array();

	vec_for_each(link, &learned->links) {
		struct cable cable = topo_cable(&learned->topo, link->link / 2);
		struct hop_name name =
			engine_hop_name(engine, NULL, &(struct link_key){ .to = link->to });
		bool down = link->link % 2;

		json_array_append_new(switches,
				      json_pack("[iis]", cable.level + !down,
						down ? cable.lower : cable.upper, name.node));
	}
	return switches;
}

static json_t *fabric_pack(const struct engine *engine, const struct fabric_view *view)
{
	json_t *levels = json_array(), *hosts = json_array(), *links = json_array();
	const struct learned *learned = &view->learned;
	const struct topo *topo = &learned->topo;

	for (unsigned int l = 0; l < topo->height; l++)
		json_array_append_new(levels, json_pack("[iii]", topo->children[l],
							topo->parents[l], topo->lanes[l]));
	for (size_t i = 0; i < view->hosts.n; i++) {
		uint32_t link = 2 * topo_uplink(topo, 0, learned->endpoints[i], 0);

		json_array_append_new(hosts, json_pack("[io]", learned->endpoints[i],
						       addr_json(&view->hosts.at[i])));
		for (uint32_t end = link + 2 * topo->lanes[0]; link < end; link++)
			json_array_append_new(links, json_pack("[if]", link, view->loads[link]));
	}
	vec_for_each(link, &learned->links)
		json_array_append_new(links,
				      json_pack("[if]", link->link, view->loads[link->link]));
	return json_pack("{so so so so}", "levels", levels, "hosts", hosts, "links", links,
			 "switches", switches_pack(engine, learned));
}

int topo_show(struct request *request)
{
	struct fabric_view view;

	if (request_awaits_layouts(request))
		return 0;
	if (!fabric_view_init(&view, request->engine, request->err)) {
		if (view.hosts.n)
			request->result = fabric_pack(request->engine, &view);
		else
			error_set(request->err, "the agent has traced nothing yet; add a job, or "
						"run 'rocemp path show PEER'");
	}
	fabric_view_free(&view);
	return request->result ? 0 : -1;
}
