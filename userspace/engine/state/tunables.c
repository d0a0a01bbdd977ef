// SPDX-License-Identifier: GPL-2.0-only
#include "engine/state/tunables.h"

#include "decide/policy.h"

#define MILLION 1000000
#define DAY_MS 86400000

const struct tunable_info tunable_infos[NR_TUNABLES] = {
	[TUNABLE_MOVE_QUEUE_PACKETS] = { "move_queue_packets", 1, POLICY_QUEUE_PACKETS, MILLION,
					 .help = "The shortest queue that moves a QP, in full packets" },
	[TUNABLE_MOVE_PATIENCE_PERCENT] = { "move_patience_percent", 1, 100, 100000,
					    .help = "Scales how long adaptive bears a queue" },
	[TUNABLE_FLOWLET_RANDOM] = { "flowlet_random", 0, 0, 1,
				     .help = "With 1, flowlet ignores the paths' health" },
	[TUNABLE_OUTAGE_SPRAY] = { "outage_spray", 0, 1, 1,
				   .help = "With 1, adaptive sprays during an outage" },
	[TUNABLE_SPRAY_WAIT_PACKETS] = { "spray_wait_packets", 0, 512, MILLION,
					 .help = "How long a sprayed packet is awaited, in packets" },
	[TUNABLE_PROBE_ENABLED] = { "probe_enabled", 0, 1, 1,
				    .help = "With 0, the host sends no probes but still answers" },
	[TUNABLE_PROBE_SHARE_PPM] = { "probe_share_ppm", 100, 8000, 100000,
				      .help = "The probes' share of the link, in millionths" },
	[TUNABLE_PROBE_MAX_RATE] = { "probe_max_rate", 1, 500, 10000, "Small probes a second", 50 },
	[TUNABLE_LINK_HOLD_MS] = { "link_hold_ms", 0, 5000, DAY_MS,
				   .help = "How long a link is avoided after its first outage" },
	[TUNABLE_LINK_MEMORY_MS] = { "link_memory_ms", 1000, 60000, DAY_MS,
				     .help = "The time over which losses and outages fade" },
	[TUNABLE_LINK_LOSSY_PPM] = { "link_lossy_ppm", 1, 1000, MILLION,
				     .help = "The least loss that is reported, in millionths" },
	[TUNABLE_LINK_SLOW_PACKETS] = { "link_slow_packets", 1, 16, MILLION,
					.help = "The shortest queue that is slow, in full packets" },
	[TUNABLE_LEARN_ENABLED] = { "learn_enabled", 0, 1, 1,
				    .help = "With 0, the QPs' traffic is not measured" },
	[TUNABLE_CPU_SHARE_PPM] = { "cpu_share_ppm", 100, 8000, MILLION,
				    "Millionths of a core for reading QPs and running the policy",
				    100 },
};

void tunables_reset(uint64_t values[NR_TUNABLES], size_t nr_devices)
{
	for (int i = 0; i < NR_TUNABLES; i++) {
		const struct tunable_info *info = &tunable_infos[i];

		values[i] = info->initial;
		if (info->least_share)
			values[i] = MAX(info->initial / nr_devices, info->least_share);
	}
}
