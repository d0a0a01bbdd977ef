// SPDX-License-Identifier: GPL-2.0-only
#include "engine/state/request.h"
#include "engine/report/fabric_view.h"
#include "engine/health/path_monitor.h"
#include "base/text.h"

static int link_compare(const void *a, const void *b)
{
	const struct learned_link *x = a, *y = b;

	return COMPARE(x->link, y->link);
}

static json_t *link_row(const struct survey *survey, const struct learned_link *link)
{
	struct cable cable = topo_cable(&survey->learned.topo, link->link / 2);
	struct node_text ends[] = { topo_node_format(cable.level, cable.lower),
				    topo_node_format(cable.level + 1, cable.upper) };
	bool down = link->link % 2;

	return json_pack("{so so si ss ss ss sf}", "from", addr_json(&link->from), "to",
			 addr_json(&link->to), "level", cable.level, "direction",
			 down ? "down" : "up", "from_switch", ends[down].text, "to_switch",
			 ends[!down].text, "load", survey->loads[link->link]);
}

json_t *link_show(const struct request *request)
{
	struct survey survey;
	json_t *rows = survey_init(&survey, request->agent, request->err) ? NULL : json_array();

	if (survey.learned.links.n)
		qsort(survey.learned.links.at, survey.learned.links.n, sizeof(struct learned_link),
		      link_compare);
	vec_for_each(link, &survey.learned.links)
		json_array_append_new(rows, link_row(&survey, link));
	if (rows)
		watch_links(request->agent, rows);
	survey_free(&survey);
	return rows;
}

static json_t *fabric_pack(const struct survey *survey)
{
	json_t *levels = json_array(), *hosts = json_array(), *links = json_array();
	const struct learned *learned = &survey->learned;
	const struct topo *topo = &learned->topo;

	for (unsigned int l = 0; l < topo->height; l++)
		json_array_append_new(levels, json_pack("[iii]", topo->children[l],
							topo->parents[l], topo->lanes[l]));
	for (size_t i = 0; i < survey->hosts.n; i++) {
		uint32_t link = 2 * topo_uplink(topo, 0, learned->endpoints[i], 0);

		json_array_append_new(hosts, json_pack("[io]", learned->endpoints[i],
						       addr_json(&survey->hosts.at[i])));
		for (uint32_t end = link + 2 * topo->lanes[0]; link < end; link++)
			json_array_append_new(links, json_pack("[if]", link, survey->loads[link]));
	}
	vec_for_each(link, &learned->links)
		json_array_append_new(links,
				      json_pack("[if]", link->link, survey->loads[link->link]));
	return json_pack("{so so so}", "levels", levels, "hosts", hosts, "links", links);
}

json_t *fabric_show(const struct request *request)
{
	json_t *result = NULL;
	struct survey survey;

	if (!survey_init(&survey, request->agent, request->err)) {
		if (survey.hosts.n)
			result = fabric_pack(&survey);
		else
			error_set(request->err, "the agent has traced nothing yet; add a job, or "
						"run 'rocemp path show PEER'");
	}
	survey_free(&survey);
	return result;
}
