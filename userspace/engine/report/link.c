// SPDX-License-Identifier: GPL-2.0-only
#include "engine/report/fabric_view.h"
#include "engine/report/views.h"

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

int link_show(struct request *request)
{
	struct fabric_view view;
	int ret = fabric_view_init(&view, request->engine, request->err);

	if (view.learned.links.n)
		qsort(view.learned.links.at, view.learned.links.n, sizeof(struct learned_link),
		      link_compare);
	vec_for_each(link, &view.learned.links)
		json_array_append_new(request->rows, link_row(&view, link));
	links_add_health(request->engine, request->rows);
	fabric_view_free(&view);
	return ret;
}

static json_t *fabric_pack(const struct fabric_view *view)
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
	return json_pack("{so so so}", "levels", levels, "hosts", hosts, "links", links);
}

int fabric_show(struct request *request)
{
	struct fabric_view view;

	if (!fabric_view_init(&view, request->engine, request->err)) {
		if (view.hosts.n)
			request->result = fabric_pack(&view);
		else
			error_set(request->err, "the agent has traced nothing yet; add a job, or "
						"run 'rocemp path show PEER'");
	}
	fabric_view_free(&view);
	return request->result ? 0 : -1;
}
