// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "model/pattern_kind.h"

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

void pattern_send(struct pattern *p, uint32_t src, uint32_t dst, uint64_t bytes)
{
	if (src == dst)
		return;
	p->nr_flows++;
	p->phase_used = true;
	if (p->flows)
		*vec_push(p->flows) = (struct flow){
			.src = src, .dst = dst, .phase = p->phase, .bytes = MAX(bytes, 1)
		};
}

void pattern_next_phase(struct pattern *p)
{
	p->phase += p->phase_used;
	p->phase_used = false;
}

void pattern_send_ring(struct pattern *p, uint32_t first, uint32_t stride, uint32_t n,
		       uint64_t bytes)
{
	for (uint32_t i = 0; i < n; i++)
		pattern_send(p, first + i * stride, first + (i + 1) % n * stride, bytes);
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

int pattern_expand(struct flows *flows, const char *spec, uint32_t nr_ranks, uint64_t bytes,
		   struct error *err)
{
	struct pattern count = { .nr_ranks = nr_ranks, .bytes = bytes, .err = err }, store;
	const char *args = spec + strcspn(spec, "(:");
	const struct pattern_kind *kind = kind_find(spec, args, err);
	int nr_args = args_parse(count.args, args);

	if (!kind)
		return -1;
	if (nr_args < (int)kind->min_args || nr_args > (int)kind->max_args)
		return error_set(err, "pattern '%.64s': write %s%s%s", spec, kind->name,
				 kind->usage,
				 kind->max_args ? ", with whole numbers from 1" : " alone");
	if (!nr_ranks || nr_ranks > TOPO_MAX_ENDPOINTS)
		return error_set(err, "pattern '%.64s' has %u ranks; give it 1 to %u", spec,
				 nr_ranks, TOPO_MAX_ENDPOINTS);
	store = count;
	store.flows = flows;
	if (kind->run(&count))
		return error_prefix(err, "pattern '%.64s': ", spec);
	if (count.nr_flows > PATTERN_MAX_FLOWS)
		return error_set(err,
				 "pattern '%.64s' on %u ranks passes the limit of %u flows; "
				 "use fewer ranks",
				 spec, nr_ranks, PATTERN_MAX_FLOWS);
	return kind->run(&store);
}
