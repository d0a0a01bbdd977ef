// SPDX-License-Identifier: GPL-2.0-only
#include "engine/health/watch_private.h"
#include "base/number.h"

#define DAY_MS 86400000
#define LEAST_RATE 50

static const struct {
	const char *name;
	uint64_t min, initial, max;
} tunables[NR_WATCH_TUNABLES] = {
	[WATCH_ENABLED] = { "probe_enabled", 0, 1, 1 },
	[WATCH_SHARE_PPM] = { "probe_share_ppm", 100, 8000, 100000 },
	[WATCH_MAX_RATE] = { "probe_max_rate", 1, 500, 10000 },
	[WATCH_HOLD_MS] = { "link_hold_ms", 0, 5000, DAY_MS },
	[WATCH_MEMORY_MS] = { "link_memory_ms", 1000, 60000, DAY_MS },
	[WATCH_LOSSY_PPM] = { "link_lossy_ppm", 1, 1000, 1000000 },
	[WATCH_SLOW_PACKETS] = { "link_slow_packets", 1, 16, 1000000 },
};

void watch_tunables_reset(struct watch *watch)
{
	for (int i = 0; i < NR_WATCH_TUNABLES; i++)
		watch->tunables[i] = tunables[i].initial;
	/* One core serves all of the agent's devices. */
	watch->tunables[WATCH_MAX_RATE] = MAX(
		watch->tunables[WATCH_MAX_RATE] / watch->device->agent->config.nr_devs, LEAST_RATE);
}

struct prober_config watch_prober_config(const struct watch *watch)
{
	return (struct prober_config){
		.share_ppm = watch->tunables[WATCH_SHARE_PPM],
		.max_rate = watch->tunables[WATCH_MAX_RATE],
		.health.hold_ns = watch->tunables[WATCH_HOLD_MS] * NSEC_PER_MSEC,
		.health.memory_ns = watch->tunables[WATCH_MEMORY_MS] * NSEC_PER_MSEC,
		.health.lossy_ppm = watch->tunables[WATCH_LOSSY_PPM],
		.health.slow_packets = watch->tunables[WATCH_SLOW_PACKETS],
	};
}

void watch_tunables(const struct watch *watch, json_t *out)
{
	for (int i = 0; i < NR_WATCH_TUNABLES; i++)
		json_object_set_new(out, tunables[i].name,
				    json_integer((json_int_t)watch->tunables[i]));
}

int watch_tune(struct watch *watch, const char *name, const char *text, struct error *err)
{
	for (int i = 0; i < NR_WATCH_TUNABLES; i++) {
		struct prober_config config;
		uint64_t value;

		if (strcmp(name, tunables[i].name) != 0)
			continue;
		if (number_parse(&value, text, tunables[i].min, tunables[i].max, name, err))
			return -1;
		watch->tunables[i] = value;
		config = watch_prober_config(watch);
		prober_configure(watch->prober, &config);
		watch->review_due_ns = 0;
		loop_hasten(watch->timer, 0);
		return 0;
	}
	return 1;
}
