// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "model/pattern_kind.h"

#define PATTERN_MAX_JOINED 16

struct pattern_kind {
	const char *name;
	const char *alias;
	int (*run)(struct pattern *p);
	const char *usage;
	unsigned int min_args, max_args;
};

static const struct pattern_kind kinds[] = {
	{ "ring", NULL, pattern_ring, "", 0, 0 },
	{ "all-reduce", NULL, pattern_ring_twice, "", 0, 0 },
	{ "all-gather", NULL, pattern_ring_once, "", 0, 0 },
	{ "reduce-scatter", NULL, pattern_ring_once, "", 0, 0 },
	{ "double-binary-tree", "tree", pattern_double_binary_tree, "", 0, 0 },
	{ "halving-doubling", NULL, pattern_halving_doubling, "", 0, 0 },
	{ "hierarchical", NULL, pattern_hierarchical, "(GROUP)", 1, 1 },
	{ "all-to-all", NULL, pattern_all_to_all, "", 0, 0 },
	{ "all-to-all-pairwise", NULL, pattern_all_to_all_pairwise, "", 0, 0 },
	{ "shift", NULL, pattern_shift, "(DISTANCE)", 1, 1 },
	{ "transpose", NULL, pattern_transpose, "[(ROWS)]", 0, 1 },
	{ "data-pipeline", NULL, pattern_data_pipeline, "(STAGES[,TENSOR])", 1, 2 },
};

static uint32_t rank_usable_rails(const struct pattern *p, uint32_t rank)
{
	return p->group_rails[p->ranks[rank].host] ?: p->ranks[rank].own;
}

/*
 * A flow stays on one rail. If its ranks have none in common it takes the receiver's, as NCCL does
 * by sending through a neighbouring GPU (PXN). If a host lacks that NIC, it takes any.
 */
static uint32_t flow_choose_rails(const struct pattern *p, const struct flow *flow)
{
	uint32_t shared = rails_shared(p->request->rails, flow->src, flow->dst);
	uint32_t receivers = shared & rank_usable_rails(p, flow->dst);
	uint32_t both = receivers & rank_usable_rails(p, flow->src);

	if (both)
		return both;
	return receivers ?: shared;
}

static void pattern_count(struct pattern *p, size_t nr_flows)
{
	p->size.nr_flows += nr_flows;
	p->phase_flows += nr_flows;
	p->size.largest_phase = MAX(p->size.largest_phase, p->phase_flows);
}

static void pattern_send_on_rails(struct pattern *p, const struct flow *flow)
{
	uint32_t set;

	if (p->request->skip_local && p->ranks[flow->src].host == p->ranks[flow->dst].host)
		return;
	set = flow_choose_rails(p, flow);
	if (!set)
		strays_add(&p->size.strays, flow);
	pattern_count(p, __builtin_popcount(set));
	if (p->flows)
		rails_send(p->request->rails, p->flows, flow, set);
}

void pattern_send(struct pattern *p, uint32_t src, uint32_t dst, uint64_t bytes)
{
	struct flow flow = { .src = src, .dst = dst, .phase = p->phase, .bytes = MAX(bytes, 1) };

	if (src == dst || pattern_is_too_large(p))
		return;
	p->nr_sends++;
	if (p->ranks) {
		pattern_send_on_rails(p, &flow);
		return;
	}
	pattern_count(p, 1);
	if (p->flows)
		*vec_push(p->flows) = flow;
}

static size_t request_max_flows(const struct pattern_request *request)
{
	return request->max_flows ?: PATTERN_MAX_FLOWS;
}

bool pattern_is_too_large(const struct pattern *p)
{
	return p->size.nr_flows > request_max_flows(p->request) || p->nr_sends > PATTERN_MAX_FLOWS;
}

void pattern_set_group(struct pattern *p, uint32_t first, uint32_t stride, uint32_t n, bool open)
{
	for (uint32_t i = 0; p->ranks && i < n; i++) {
		const struct rank_rails *rank = &p->ranks[first + i * stride];

		p->group_rails[rank->host] = open ? p->group_rails[rank->host] | rank->own : 0;
	}
}

void pattern_next_phase(struct pattern *p)
{
	p->phase += p->phase_flows > 0;
	p->phase_flows = 0;
}

void pattern_send_ring(struct pattern *p, uint32_t first, uint32_t stride, uint32_t n,
		       uint64_t bytes)
{
	pattern_set_group(p, first, stride, n, true);
	for (uint32_t i = 0; i < n; i++)
		pattern_send(p, first + i * stride, first + (i + 1) % n * stride, bytes);
	pattern_set_group(p, first, stride, n, false);
}

/* Libraries write AllGather, allgather and all_gather, so only the letters count. */
static bool name_matches(const char *name, const char *text, const char *end)
{
	for (;; name++, text++) {
		name += *name == '-';
		while (text < end && strchr("-_ ", *text))
			text++;
		if (text == end || *name != tolower((unsigned char)*text))
			return text == end && !*name;
	}
}

static const struct pattern_kind *kind_find(const char *spec, const char *end, struct error *err)
{
	char known[320];
	int len = 0;

	for (const struct pattern_kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
		if (name_matches(kind->name, spec, end) ||
		    (kind->alias && name_matches(kind->alias, spec, end)))
			return kind;
		len += snprintf(known + len, sizeof(known) - len, "%s%s%s", len ? ", " : "",
				kind->name, kind->usage);
	}
	error_set(err, "unknown pattern '%.64s'; choose from %s", spec, known);
	return NULL;
}

/* Takes "", "(A,B)" or, which needs no quotes in a shell, ":A,B". Gives the count, or -1. */
static int args_parse(uint32_t args[PATTERN_MAX_ARGS], const char *text)
{
	const char *closer = *text == '(' ? ")" : "";
	int n = 0;

	while (*text && n < PATTERN_MAX_ARGS && (!n || *text == ',')) {
		char *end;
		long value = strtol(text + 1, &end, 10);

		if (value < 1 || value > TOPO_MAX_ENDPOINTS)
			return -1;
		args[n++] = value;
		text = end + strspn(end, " ");
	}
	return strcmp(text, closer) ? -1 : n;
}

static int pattern_run_one(struct pattern *p, const char *spec)
{
	const char *args = spec + strcspn(spec, "(:");
	const struct pattern_kind *kind = kind_find(spec, args, p->err);
	int nr_args;

	if (!kind)
		return -1;
	memset(p->args, 0, sizeof(p->args));
	nr_args = args_parse(p->args, args);
	if (nr_args < (int)kind->min_args || nr_args > (int)kind->max_args)
		return error_set(p->err, "pattern '%.64s': write %s%s%s", spec, kind->name,
				 kind->usage,
				 kind->max_args ? ", with whole numbers from 1" : " alone");
	if (kind->run(p))
		return error_prefix(p->err, "pattern '%.64s': ", spec);
	pattern_next_phase(p);
	if (pattern_is_too_large(p))
		return error_set(p->err,
				 "pattern '%.64s' on %u ranks passes the limit of %zu flows; "
				 "use fewer ranks or rails",
				 p->request->spec, p->nr_ranks, request_max_flows(p->request));
	return 0;
}

static int pattern_run_all(struct pattern *p)
{
	char *copy = xstrdup(p->request->spec), *rest = copy;
	int ret = 0;

	for (unsigned int n = 0; rest && !ret; n++) {
		if (n == PATTERN_MAX_JOINED)
			ret = error_set(p->err, "over %d patterns are given; write a flows file",
					PATTERN_MAX_JOINED);
		else
			ret = pattern_run_one(p, strsep(&rest, "+"));
	}
	free(copy);
	return ret;
}

static int pattern_run(struct flows *flows, struct pattern_size *size,
		       const struct pattern_request *request, struct error *err)
{
	struct pattern p = {
		.nr_ranks = request->nr_ranks,
		.bytes = request->bytes,
		.request = request,
		.flows = flows,
		.err = err,
	};
	int ret;

	if (!p.nr_ranks || p.nr_ranks > TOPO_MAX_ENDPOINTS)
		return error_set(err, "pattern '%.64s' has %u ranks; give it 1 to %u",
				 request->spec, p.nr_ranks, TOPO_MAX_ENDPOINTS);
	if (request->rails) {
		p.ranks = rails_divide(request->rails, p.nr_ranks);
		p.group_rails = xcalloc(p.nr_ranks, sizeof(*p.group_rails));
	}
	ret = pattern_run_all(&p);
	*size = p.size;
	free(p.group_rails);
	free(p.ranks);
	return ret;
}

int pattern_measure(struct pattern_size *size, const struct pattern_request *request,
		    struct error *err)
{
	return pattern_run(NULL, size, request, err);
}

int pattern_place(struct flows *flows, struct pattern_size *size,
		  const struct pattern_request *request, struct error *err)
{
	return pattern_measure(size, request, err) ?: pattern_run(flows, size, request, err);
}

int pattern_expand(struct flows *flows, const char *spec, uint32_t nr_ranks, uint64_t bytes,
		   struct error *err)
{
	struct pattern_request request = { .spec = spec, .nr_ranks = nr_ranks, .bytes = bytes };
	struct pattern_size size;

	return pattern_place(flows, &size, &request, err);
}

void pattern_join(char **spec, const char *more)
{
	char *old = *spec;

	*spec = old ? xasprintf("%s+%s", old, more) : xstrdup(more);
	free(old);
}
