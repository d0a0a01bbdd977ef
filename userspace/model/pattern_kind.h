/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_PATTERN_KIND_H
#define ROCEMP_MODEL_PATTERN_KIND_H

#include "model/pattern.h"

#define PATTERN_MAX_ARGS 2

/* A pattern runs twice: once to count its flows, and then, within the limit, to store them. */
struct pattern {
	uint32_t nr_ranks;
	uint64_t bytes;
	uint32_t args[PATTERN_MAX_ARGS]; /* 0 if not given */
	const struct pattern_request *request;
	struct rank_rails *ranks; /* NULL with no rails */
	uint32_t *group_rails; /* by host: the rails of its ranks in the present group, or 0 */
	struct flows *flows; /* NULL while counting */
	struct pattern_size size;
	size_t nr_sends; /* between ranks, whether or not they became flows */
	size_t phase_flows;
	uint32_t phase;
	struct error *err;
};

/* Ignores a flow from a rank to itself, and rounds a size of 0 up. */
void pattern_send(struct pattern *p, uint32_t src, uint32_t dst, uint64_t bytes);
/* Whether a limit has been passed, so that there is no need to count on. */
bool pattern_is_too_large(const struct pattern *p);
/*
 * Makes a group of the @n ranks @first, @first + @stride and so on. NCCL spreads a ring or a tree
 * over the NICs of all of a host's ranks in the group, and so does pattern_send() until the group
 * is closed.
 */
void pattern_set_group(struct pattern *p, uint32_t first, uint32_t stride, uint32_t n, bool open);
/* Starts a new phase, unless this one is empty. */
void pattern_next_phase(struct pattern *p);
/* Each of the @n ranks @first, @first + @stride and so on sends to the next, the last to @first. */
void pattern_send_ring(struct pattern *p, uint32_t first, uint32_t stride, uint32_t n,
		       uint64_t bytes);

/* What a rank sends in one trip of @bytes round a ring of @n: all but its own share. */
static inline uint64_t ring_share(uint64_t bytes, uint32_t n)
{
	return bytes - bytes / n;
}

int pattern_ring(struct pattern *p);
int pattern_ring_once(struct pattern *p);
int pattern_ring_twice(struct pattern *p);
int pattern_double_binary_tree(struct pattern *p);
int pattern_halving_doubling(struct pattern *p);
int pattern_hierarchical(struct pattern *p);

int pattern_all_to_all(struct pattern *p);
int pattern_all_to_all_pairwise(struct pattern *p);
int pattern_shift(struct pattern *p);
int pattern_transpose(struct pattern *p);
int pattern_data_pipeline(struct pattern *p);

#endif
