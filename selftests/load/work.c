// SPDX-License-Identifier: GPL-2.0-only
#include <stdio.h>
#include <string.h>

#include "formats/flows.h"
#include "formats/hosts.h"
#include "base/intern.h"
#include "model/pattern.h"
#include "model/roce.h"
#include "selftests/load/load.h"

#define WORK_MAX_PAIRS 65536

static struct transfer *work_add(struct load *load, const char *src, const char *dst,
				 uint32_t phase, uint64_t bytes)
{
	int from = host_find(load, src);
	int to = from < 0 ? -1 : host_find(load, dst);
	struct transfer *transfer;

	if (to < 0)
		return NULL;
	transfer = vec_push(&load->transfers);
	*transfer = (struct transfer){
		.src = from,
		.dst = to,
		.phase = phase,
		.bytes = bytes,
		.index = load->transfers.n - 1,
	};
	return transfer;
}

static int work_expand(struct load *load, struct flows *flows, struct names *names)
{
	const struct config *config = &load->config;

	if (config->order) {
		char *list = xstrdup(config->order), *rest = list;

		do
			*vec_push(names) = xstrdup(strsep(&rest, ","));
		while (rest);
		free(list);
	} else if (read_hosts(names, config->hosts, &load->err)) {
		return -1;
	}
	return pattern_expand(flows, config->pattern, names->n, config->bytes, &load->err);
}

static int work_read_flows(struct load *load)
{
	const struct config *config = &load->config;
	struct flows flows = {};
	struct names names = {};
	int ret = config->flows ? read_flows(&flows, &names, config->flows, &load->err) :
				  work_expand(load, &flows, &names);

	for (size_t i = 0; !ret && i < flows.n; i++) {
		const struct flow *flow = &flows.at[i];
		const char *src = names.at[flow->src], *dst = names.at[flow->dst];

		if (strcmp(src, dst) != 0 && !work_add(load, src, dst, flow->phase, flow->bytes))
			ret = -1;
	}
	vec_free(&flows);
	names_free(&names);
	return ret;
}

static int work_read_transfer(struct load *load, json_t *item, uint32_t phase)
{
	json_int_t src, dst, bytes, port = 0;
	struct transfer *transfer;
	char from[24], to[24];
	json_error_t error;
	double start = 0;

	if (json_unpack_ex(item, &error, 0, "{s:I, s:I, s:I, s?I, s?F}", "src", &src, "dst", &dst,
			   "bytes", &bytes, "port", &port, "start", &start))
		return error_set(&load->err, "%s", error.text);
	if (bytes < 1 || bytes > (json_int_t)LOAD_MAX_BYTES)
		return error_set(&load->err, "%lld bytes is not 1 to %llu", bytes, LOAD_MAX_BYTES);
	if (port && (port < ROCE_PORT_MIN || port > UINT16_MAX))
		return error_set(&load->err, "port %lld is not %d to 65535", port, ROCE_PORT_MIN);
	if (start < 0 || start > SETTING_MAX_SECONDS)
		return error_set(&load->err, "start %g is not 0 to %g", start, SETTING_MAX_SECONDS);
	snprintf(from, sizeof(from), "%lld", src);
	snprintf(to, sizeof(to), "%lld", dst);
	transfer = work_add(load, from, to, phase, bytes);
	if (!transfer)
		return -1;
	transfer->start = start;
	transfer->label = port ? roce_port_to_label(port) : 0;
	return 0;
}

/* A schedule's rounds become phases. */
static int work_read_rounds(struct load *load, json_t *rounds)
{
	json_t *round, *item;
	size_t phase, i;

	json_array_foreach(rounds, phase, round)
		json_array_foreach(json_object_get(round, "transfers"), i, item)
			if (work_read_transfer(load, item, phase))
				return error_prefix(&load->err, "%s: rounds[%zu].transfers[%zu]: ",
						    load->config.schedule, phase, i);
	return 0;
}

static int work_read_schedule(struct load *load)
{
	json_error_t error;
	json_t *root = json_load_file(load->config.schedule, 0, &error);
	int ret;

	if (!root)
		return error_set(&load->err, "%s:%d: %s", load->config.schedule, MAX(error.line, 1),
				 error.text);
	ret = work_read_rounds(load, json_object_get(root, "rounds"));
	json_decref(root);
	return ret;
}

static int transfer_compare(const void *left, const void *right)
{
	const struct transfer *a = left, *b = right;

	return COMPARE(a->phase, b->phase)	   ?:
		       COMPARE(a->start, b->start) ?:
						     COMPARE(a->index, b->index);
}

static void work_add_conns(struct load *load, uint32_t src, uint32_t dst, uint32_t label)
{
	const struct config *config = &load->config;

	for (uint32_t i = 0; i < config->qps; i++) {
		struct conn *conn = vec_push(&load->conns);
		uint64_t own = mix64(config->label << 32 | load->conns.n) % LOAD_MAX_LABEL + 1;

		conn->src = &load->hosts.at[src];
		conn->dst = &load->hosts.at[dst];
		conn->label = label ?: config->own_labels ? own : config->label;
	}
}

/* No more memory than the largest transfer can keep in flight: there may be thousands of QPs. */
static void work_size_conns(struct load *load, const struct transfer *transfer)
{
	const struct config *config = &load->config;
	uint64_t bytes = config->duration ? config->message * config->depth :
					    DIV_ROUND_UP(transfer->bytes, config->qps);

	for (uint32_t i = 0; i < config->qps; i++) {
		struct conn *conn = &load->conns.at[transfer->first_conn + i];

		conn->slot_size = MAX(conn->slot_size, MIN(bytes, config->message));
		conn->nr_slots = MAX(conn->nr_slots,
				     MIN(DIV_ROUND_UP(bytes, config->message), config->depth));
	}
}

static void work_link_conns(struct load *load)
{
	size_t qps = load->config.qps;

	for (size_t i = 0; i < load->conns.n; i++) {
		struct conn *conn = &load->conns.at[i];

		conn->reverse = i / qps % 2 ? conn - qps : conn + qps;
		conn->src->nr_slots += conn->nr_slots;
		conn->dst->nr_slots += conn->nr_slots;
	}
}

/*
 * As in a collective library, the nth flow between two hosts uses the same QPs in every phase and
 * in both directions.
 */
static int work_assign_conns(struct load *load)
{
	struct key {
		uint32_t src, dst, label, n;
	};
	struct intern pairs = INTERN_INIT(struct key), groups = INTERN_INIT(struct key);
	uint32_t *repeats = xcalloc(load->transfers.n, sizeof(*repeats));
	uint32_t qps = load->config.qps;
	int ret = 0;

	vec_for_each(t, &load->transfers) {
		struct key pair = { t->src, t->dst, t->label, t->phase };
		struct key group = { MIN(t->src, t->dst), MAX(t->src, t->dst), t->label,
				     repeats[intern_add(&pairs, &pair)]++ };

		t->first_conn = (2 * intern_add(&groups, &group) + (t->src > t->dst)) * qps;
		if (groups.n * qps * (1 + load->config.idle) > WORK_MAX_PAIRS) {
			ret = error_set(&load->err, "over %d QP pairs; run fewer flows or --qps",
					WORK_MAX_PAIRS);
			break;
		}
		if (t->first_conn >= load->conns.n) {
			work_add_conns(load, group.src, group.dst, t->label);
			work_add_conns(load, group.dst, group.src, t->label);
		}
		work_size_conns(load, t);
	}
	work_link_conns(load);
	free(repeats);
	intern_free(&groups);
	intern_free(&pairs);
	return ret;
}

int work_prepare(struct load *load)
{
	size_t n;

	if (load->config.schedule ? work_read_schedule(load) : work_read_flows(load))
		return -1;
	n = load->transfers.n;
	if (!n)
		return error_set(&load->err, "the input has no flow between two hosts");
	qsort(load->transfers.at, n, sizeof(*load->transfers.at), transfer_compare);
	if (load->config.duration && load->transfers.at[0].phase != load->transfers.at[n - 1].phase)
		return error_set(&load->err, "--duration streams one phase; use --rounds for more");
	return work_assign_conns(load);
}
