// SPDX-License-Identifier: GPL-2.0-only
#include "sim/cost.h"

#include <malloc.h>

#include "base/text.h"

/* To weigh an engine is slow, since that walks the heap. */
#define MAX_WEIGHED 16

/* With no etcd, the lowest address plans. */
static json_t *host_row(json_t *rows, struct sim *sim, const struct sim_host *host)
{
	uint32_t first = 0;

	while (!sim->hosts[first] || !sim->hosts[first]->has_run)
		first++;
	return json_array_get(rows, host->number == first);
}

static void row_raise(json_t *rows, const struct sim_host *host, const char *key, uint64_t total)
{
	json_t *row = host_row(rows, host->sim, host);
	uint64_t value = row == json_array_get(rows, 0) ? total / host->nr_nics : total;

	json_set_count(row, key,
		       MAX(value, (uint64_t)json_integer_value(json_object_get(row, key))));
}

static uint64_t host_nr_replies(struct sim_host *host)
{
	struct error err;
	json_t *status = sim_command(host, "status", NULL, &err), *device;
	uint64_t total = 0;
	size_t i;

	json_array_foreach(status, i, device)
		total += json_integer_value(
			json_object_get(json_object_get(device, "counters"), "trace_replies"));
	json_decref(status);
	return total;
}

json_t *cost_count(struct sim *sim)
{
	json_t *rows = json_pack("[{ss}{ss}]", "of", "a NIC", "of", "the planner's host");

	for (uint32_t i = 0; i < topo_nr_hosts(sim->fabric.topo); i++) {
		struct sim_host *host = sim->hosts[i];
		uint64_t bytes = 0;

		if (!host || !host->engine)
			continue;
		for (uint32_t nic = 0; nic < host->nr_nics; nic++)
			bytes += host->nics[nic].call_bytes;
		row_raise(rows, host, "replies", host_nr_replies(host));
		row_raise(rows, host, "call_bytes", bytes);
	}
	return rows;
}

size_t cost_heap_size(void)
{
#if __GLIBC_PREREQ(2, 33)
	struct mallinfo2 heap = mallinfo2();
#else
	struct mallinfo heap = mallinfo();
#endif

	return (size_t)heap.uordblks + heap.hblkhd;
}

void cost_weigh(json_t *rows, struct sim *sim)
{
	uint32_t nr_hosts = topo_nr_hosts(sim->fabric.topo), nr_weighed = 0;

	for (uint32_t i = 0; i < nr_hosts && nr_weighed < MAX_WEIGHED; i++) {
		struct sim_host *host = sim->hosts[i];
		size_t before;

		if (!host || !host->engine)
			continue;
		if (!nr_weighed++)
			json_object_set_new(json_array_get(rows, 1), "cpu_seconds",
					    json_real((double)host->task_cpu_ns / NSEC_PER_SEC));
		before = cost_heap_size();
		sim_engine_stop(host);
		row_raise(rows, host, "memory", before - MIN(before, cost_heap_size()));
	}
}
