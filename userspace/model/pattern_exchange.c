// SPDX-License-Identifier: GPL-2.0-only
/* Patterns that move data without combining it, and the layouts of whole jobs. */
#include <math.h>

#include "model/pattern_kind.h"

static void send_shifted(struct pattern *p, uint32_t distance, uint64_t bytes)
{
	for (uint32_t rank = 0; rank < p->nr_ranks; rank++)
		pattern_send(p, rank, (rank + distance) % p->nr_ranks, bytes);
}

static void send_to_all(struct pattern *p, bool in_phases)
{
	for (uint32_t d = 1; d < p->nr_ranks && !pattern_is_too_large(p); d++) {
		send_shifted(p, d, DIV_ROUND_UP(p->bytes, p->nr_ranks));
		if (in_phases)
			pattern_next_phase(p);
	}
}

int pattern_all_to_all(struct pattern *p)
{
	send_to_all(p, false);
	return 0;
}

int pattern_all_to_all_pairwise(struct pattern *p)
{
	send_to_all(p, true);
	return 0;
}

int pattern_shift(struct pattern *p)
{
	send_shifted(p, p->args[0], p->bytes);
	return 0;
}

/* The ranks form a matrix, row by row: by default the squarest that they fill. */
int pattern_transpose(struct pattern *p)
{
	uint32_t rows = p->args[0] ?: (uint32_t)sqrt(p->nr_ranks), columns;

	while (!p->args[0] && p->nr_ranks % rows)
		rows--;
	if (p->nr_ranks % rows)
		return error_set(p->err, "%u ranks do not fill %u rows; give a divisor of %u",
				 p->nr_ranks, rows, p->nr_ranks);
	columns = p->nr_ranks / rows;
	for (uint32_t rank = 0; rank < p->nr_ranks; rank++)
		pattern_send(p, rank, rank % columns * rows + rank / columns, p->bytes);
	return 0;
}

/*
 * Megatron-LM's order: tensor ranks are adjacent, then come the replicas, then the stages.
 * Activations and gradients cross at once, as under 1F1B; then the replicas all-reduce.
 */
int pattern_data_pipeline(struct pattern *p)
{
	uint32_t stages = p->args[0], tensor = p->args[1] ?: 1;
	uint32_t stage_size = p->nr_ranks / stages, replicas = stage_size / tensor;

	if (p->nr_ranks % stages || stage_size % tensor)
		return error_set(p->err,
				 "%u ranks do not split into %u stages of %u tensor ranks; "
				 "STAGES x TENSOR must divide %u",
				 p->nr_ranks, stages, tensor, p->nr_ranks);
	for (uint32_t rank = stage_size; rank < p->nr_ranks; rank++) {
		pattern_send(p, rank - stage_size, rank, p->bytes);
		pattern_send(p, rank, rank - stage_size, p->bytes);
	}
	pattern_next_phase(p);
	for (uint32_t first = 0; first < p->nr_ranks; first += stage_size)
		for (uint32_t i = 0; i < tensor; i++)
			pattern_send_ring(p, first + i, tensor, replicas,
					  2 * ring_share(p->bytes, replicas));
	return 0;
}
