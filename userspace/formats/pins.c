// SPDX-License-Identifier: GPL-2.0-only
/* The n-th line for a pair of hosts pins the n-th flow between them in every phase: one QP. */
#include "formats/pins.h"

#include <stdio.h>
#include <string.h>

#include "formats/lines.h"
#include "base/intern.h"
#include "base/number.h"
#include "model/route.h"

struct pins_reader {
	const struct host_lookup *lookup;
	struct pins *routes;
	struct intern qps;
	struct qp_pins {
		uint32_t nr_lines; /* for the pair, kept at its first QP */
		uint32_t pin; /* plus one, or 0 */
	} * pins;
};

struct up_text up_format(const struct topo *topo, const struct route *route)
{
	struct up_text out = { "-" };
	size_t len = 0;

	for (unsigned int l = 0; l < route->height; l++) {
		len += snprintf(out.text + len, sizeof(out.text) - len, "%s%u", l ? "," : "",
				route->up[l]);
		if (topo->lanes[l] > 1)
			len += snprintf(out.text + len, sizeof(out.text) - len, ":%u:%u",
					route->up_lane[l], route->down_lane[l]);
	}
	return out;
}

static int up_parse_level(struct route *route, const struct topo *topo, unsigned int l, char *text,
			  struct error *err)
{
	uint32_t last_lane = topo->lanes[l] - 1;
	uint64_t parent, up = 0, down = 0;

	if (number_parse(&parent, strsep(&text, ":"), 0, topo->parents[l] - 1, "the parent", err))
		return -1;
	if ((text || last_lane) &&
	    (number_parse(&up, strsep(&text, ":") ?: "", 0, last_lane, "the lane up", err) ||
	     number_parse(&down, text ?: "", 0, last_lane, "the lane down", err)))
		return error_prefix(err, "write PARENT:UP_LANE:DOWN_LANE; ");
	route->up[l] = parent;
	route->up_lane[l] = up;
	route->down_lane[l] = down;
	return 0;
}

static int up_parse(struct route *route, const struct topo *topo, const struct flow *flow,
		    char *text, struct error *err)
{
	unsigned int l;

	*route = (struct route){ .height = topo_route_height(topo, flow->src, flow->dst) };
	for (l = 0; l < route->height && text; l++)
		if (up_parse_level(route, topo, l, text_trim(strsep(&text, ",")), err))
			return error_prefix(err, "level %u: ", l);
	if (l < route->height || (text && strcmp(text, "-") != 0))
		return error_set(err, "these hosts meet at level %u; give that many parents",
				 route->height);
	if (!route_is_intact(topo, flow, route))
		return error_set(err, "the route crosses a missing cable; choose another");
	return 0;
}

static int pins_take_line(void *context, const struct line *line, struct error *err)
{
	struct pins_reader *reader = context;
	const struct host_lookup *lookup = reader->lookup;
	char *rest = line->text, *src = text_word(&rest), *dst = text_word(&rest);
	struct flow flow = {};
	struct flow_qp key;
	uint32_t id;

	if (!*rest)
		return error_set(err, "write SRC DST UP, such as '0 17 0,3'");
	if (lookup->find(lookup->context, src, &flow.src, err) ||
	    lookup->find(lookup->context, dst, &flow.dst, err) ||
	    up_parse(vec_push(reader->routes), lookup->topo, &flow, rest, err))
		return -1;
	key = (struct flow_qp){ flow.src, flow.dst, 0 };
	id = intern_find(&reader->qps, &key);
	if (id != INTERN_NONE) {
		key.ordinal = reader->pins[id].nr_lines++;
		id = intern_find(&reader->qps, &key);
	}
	if (id == INTERN_NONE)
		return error_set(err, "no flow from %.64s to %.64s is left to pin; drop the line",
				 src, dst);
	reader->pins[id].pin = reader->routes->n;
	return 0;
}

int read_pins(struct pins *pins, struct flows *flows, const char *path,
	      const struct host_lookup *lookup, struct error *err)
{
	struct pins_reader reader = { .lookup = lookup,
				      .routes = pins,
				      .qps = INTERN_INIT(struct flow_qp) };
	uint32_t *ids = flows_number_qps(flows);
	int ret;

	for (size_t f = 0; f < flows->n; f++) {
		struct flow_qp key = { flows->at[f].src, flows->at[f].dst, ids[f] };

		ids[f] = intern_add(&reader.qps, &key);
	}
	reader.pins = xcalloc(reader.qps.n, sizeof(*reader.pins));
	ret = lines_read(path, pins_take_line, &reader, err);
	for (size_t f = 0; f < flows->n && !ret; f++) {
		if (!reader.pins[ids[f]].pin)
			continue;
		flows->at[f].choices = &pins->at[reader.pins[ids[f]].pin - 1];
		flows->at[f].nr_choices = 1;
	}
	free(reader.pins);
	intern_free(&reader.qps);
	free(ids);
	return ret;
}
