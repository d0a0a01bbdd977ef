// SPDX-License-Identifier: GPL-2.0-only
/* The grammar of SPEC is in Documentation/reference/topologies.md. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"
#include "model/topo.h"

#define SPEED_MIN 0.001
#define SPEED_MAX 1000

/* Every function leaves @at on the culprit when it fails. */
struct parser {
	const char *at;
	struct topo *topo;
	struct error *err;
};

struct node {
	uint32_t level, number;
};

static bool parser_accept(struct parser *p, const char *word)
{
	while (isspace((unsigned char)*p->at))
		p->at++;
	if (strncasecmp(p->at, word, strlen(word)) != 0)
		return false;
	p->at += strlen(word);
	return true;
}

static int parser_expect(struct parser *p, const char *word)
{
	return parser_accept(p, word) ? 0 : error_set(p->err, "expected '%s'", word);
}

/* Reads the @separator, and then a number. */
static int parse_number(struct parser *p, const char *separator, uint32_t *value, uint32_t min,
			uint32_t max, const char *what)
{
	bool separated = parser_accept(p, separator) && parser_accept(p, "");
	char *end;
	unsigned long number = strtoul(p->at, &end, 10);

	*value = min;
	if (!separated)
		return error_set(p->err, "expected '%s' and %s", separator, what);
	if (!isdigit((unsigned char)*p->at) || number < min || number > max)
		return error_set(p->err, "expected %s, from %u to %u", what, min, max);
	*value = number;
	p->at = end;
	return 0;
}

static int parse_levels(struct parser *p, uint32_t *values, uint32_t max, const char *what)
{
	for (unsigned int l = 0; l < p->topo->height; l++)
		if (parse_number(p, l ? "," : ";", &values[l], 1, max, what))
			return -1;
	return 0;
}

static int parse_xgft(struct parser *p)
{
	struct topo *topo = p->topo;

	if (parse_number(p, "(", &topo->height, 1, TOPO_MAX_HEIGHT, "the height") ||
	    parse_levels(p, topo->children, TOPO_MAX_ENDPOINTS, "each level's children") ||
	    parse_levels(p, topo->parents, TOPO_MAX_PARENTS, "each level's parents"))
		return -1;
	if (parser_accept(p, "") && *p->at == ';')
		return parse_levels(p, topo->lanes, TOPO_MAX_LANES, "each level's lanes");
	return 0;
}

static int parse_leaf_spine(struct parser *p)
{
	struct topo *topo = p->topo;

	topo->height = 2;
	topo->parents[0] = 1;
	if (parse_number(p, "(", &topo->children[1], 1, TOPO_MAX_ENDPOINTS, "the leaves") ||
	    parse_number(p, ",", &topo->children[0], 1, TOPO_MAX_ENDPOINTS, "the hosts a leaf") ||
	    parse_number(p, ",", &topo->parents[1], 1, TOPO_MAX_PARENTS, "the spines"))
		return -1;
	if (parser_accept(p, ","))
		return parse_number(p, "", &topo->lanes[1], 1, TOPO_MAX_LANES, "the lanes");
	return 0;
}

static void topo_set_arity(struct topo *topo, uint32_t k)
{
	for (unsigned int l = 0; l < topo->height; l++) {
		topo->children[l] = k;
		topo->parents[l] = l ? k : 1;
	}
}

static int parse_kary(struct parser *p)
{
	uint32_t k;

	if (parse_number(p, "(", &k, 1, TOPO_MAX_PARENTS, "the arity") ||
	    parse_number(p, ",", &p->topo->height, 1, TOPO_MAX_HEIGHT, "the height"))
		return -1;
	topo_set_arity(p->topo, k);
	return 0;
}

static int parse_fat_tree(struct parser *p)
{
	uint32_t ports;

	if (parse_number(p, "(", &ports, 2, TOPO_MAX_PARENTS, "the ports of a switch"))
		return -1;
	if (ports % 2)
		return error_set(p->err, "%u ports do not split in halves; give an even number",
				 ports);
	p->topo->height = 3;
	topo_set_arity(p->topo, ports / 2);
	p->topo->children[2] = ports;
	return 0;
}

static int parse_shape(struct parser *p)
{
	if (parser_accept(p, "xgft"))
		return parse_xgft(p);
	if (parser_accept(p, "leaf-spine"))
		return parse_leaf_spine(p);
	if (parser_accept(p, "k-ary"))
		return parse_kary(p);
	if (parser_accept(p, "fat-tree"))
		return parse_fat_tree(p);
	return error_set(p->err, "expected xgft(H;M1,...;W1,...), leaf-spine(LEAVES,HOSTS,SPINES), "
				 "k-ary(K,H) or fat-tree(PORTS)");
}

static int parse_node(struct parser *p, struct node *node)
{
	*node = (struct node){};
	if (parser_accept(p, "h"))
		return parse_number(p, "", &node->number, 0, p->topo->nr_endpoints - 1, "a host");
	if (!parser_accept(p, "s"))
		return error_set(p->err, "expected a host such as h0, or a switch such as s1.0");
	if (parse_number(p, "", &node->level, 1, topo_cabled_height(p->topo), "a level"))
		return -1;
	return parse_number(p, ".", &node->number, 0, topo_nr_nodes(p->topo, node->level) - 1,
			    "a switch");
}

static void uplinks_set_speed(struct topo *topo, unsigned int level, uint32_t node, uint32_t first,
			      uint32_t n, double speed)
{
	for (uint32_t uplink = first; uplink < first + n; uplink++)
		topo_set_speed(topo, topo_uplink(topo, level, node, uplink), speed);
}

static void node_set_speed(struct topo *topo, struct node node, double speed)
{
	uint32_t plane = node.number % topo->planes[node.level];
	uint32_t subtree = node.number / topo->planes[node.level];
	unsigned int l = node.level;

	if (l < topo_cabled_height(topo))
		uplinks_set_speed(topo, l, node.number, 0, topo_nr_uplinks(topo, l), speed);
	if (!l--)
		return;
	for (uint32_t i = 0; i < topo->children[l]; i++) {
		uint32_t child = (subtree * topo->children[l] + i) * topo->planes[l] +
				 plane / topo->parents[l];

		uplinks_set_speed(topo, l, child, plane % topo->parents[l] * topo->lanes[l],
				  topo->lanes[l], speed);
	}
}

static int parse_lanes(struct parser *p, struct node lower, struct node upper, double speed)
{
	struct topo *topo = p->topo;
	unsigned int l = lower.level;
	uint32_t first = 0, lane = 0, n;

	if (upper.level == l + 1)
		first = upper.number % topo->parents[l] * topo->lanes[l];
	if (upper.level != l + 1 ||
	    topo_cable(topo, topo_uplink(topo, l, lower.number, first)).upper != upper.number)
		return error_set(
			p->err, "no cable joins %s and %s; 'rocemp topo --edges' lists all",
			topo_node_str(l, lower.number), topo_node_str(upper.level, upper.number));
	n = topo->lanes[l];
	if (parser_accept(p, ":")) {
		if (parse_number(p, "", &lane, 0, n - 1, "a lane"))
			return -1;
		n = 1;
	}
	uplinks_set_speed(topo, l, lower.number, first + lane, n, speed);
	return 0;
}

static int parse_cables(struct parser *p, double speed)
{
	do {
		struct node a, b;

		if (parse_node(p, &a))
			return -1;
		if (!parser_accept(p, "-"))
			node_set_speed(p->topo, a, speed);
		else if (parse_node(p, &b) || (a.level < b.level ? parse_lanes(p, a, b, speed) :
								   parse_lanes(p, b, a, speed)))
			return -1;
	} while (parser_accept(p, ","));
	return parser_expect(p, ")");
}

static int parse_rail_level(struct parser *p, uint32_t *level)
{
	static const char *const places[] = { "leaf", "pod", "core" };
	uint32_t height = p->topo->height;

	*level = height + 1;
	if (parser_accept(p, "planes"))
		return 0;
	for (*level = 1; *level <= MIN(height, ARRAY_SIZE(places)); ++*level)
		if (parser_accept(p, places[*level - 1]))
			return 0;
	return parse_number(p, "", level, 1, height,
			    height > 2 ? "leaf, pod, core, planes or a level" :
					 "leaf, planes or a level (pod is 2)");
}

static int parse_rails(struct parser *p)
{
	uint32_t rails, level = MIN(p->topo->height, 2);

	if (p->topo->speeds || p->topo->rails)
		return error_set(p->err, "give rails() once, right after the shape");
	if (parse_number(p, "(", &rails, 2, TOPO_MAX_RAILS, "the rails") ||
	    (parser_accept(p, ",") && parse_rail_level(p, &level)) ||
	    topo_set_rails(p->topo, rails, level, p->err))
		return -1;
	return parser_expect(p, ")");
}

static int parse_exception(struct parser *p)
{
	double speed;
	char *end;

	if (parser_accept(p, "rails"))
		return parse_rails(p);
	if (parser_accept(p, "missing"))
		return parser_expect(p, "(") ?: parse_cables(p, 0);
	if (!parser_accept(p, "speed"))
		return error_set(p->err, "expected rails(R,PLACE), missing(CABLE,...) or "
					 "speed(SHARE;CABLE,...)");
	if (parser_expect(p, "("))
		return -1;
	speed = strtod(p->at, &end);
	if (!(speed >= SPEED_MIN && speed <= SPEED_MAX))
		return error_set(p->err, "expected a share of line rate, from %g to %d", SPEED_MIN,
				 SPEED_MAX);
	p->at = end;
	return parser_expect(p, ";") ?: parse_cables(p, speed);
}

static int parse_spec(struct parser *p)
{
	if (parse_shape(p) || parser_expect(p, ")") || topo_init(p->topo, p->err))
		return -1;
	while (parser_accept(p, "+"))
		if (parse_exception(p))
			return -1;
	return *p->at ? error_set(p->err, "expected '+' or the end") : 0;
}

int topo_parse(struct topo *topo, const char *spec, struct error *err)
{
	struct parser p = { spec, topo, err };

	*topo = (struct topo){};
	if (!parse_spec(&p))
		return 0;
	topo_free(topo);
	return error_prefix(err, "topology '%.80s', column %td: ", spec, p.at - spec + 1);
}
