// SPDX-License-Identifier: GPL-2.0-only
#include "engine/report/views.h"

#define TIMELINE_BURSTS 16

static json_t *seconds_between(uint64_t from_us, uint64_t to_us)
{
	return json_real(((double)to_us - (double)from_us) / USEC_PER_SEC);
}

static json_t *flows_report(const struct device *device, const struct collective *collective)
{
	json_t *flows = json_array();

	vec_for_each(flow, &collective->flows)
		json_array_append_new(flows,
				      json_pack("{so so sI si}", "src",
						addr_json(device_addr(device, &flow->peer)), "dst",
						addr_json(&flow->peer), "bytes",
						(json_int_t)flow->bytes, "phase", flow->step));
	return flows;
}

static json_t *timeline_report(const struct activity *activity, const struct rhythm *rhythm,
			       uint64_t now_us)
{
	size_t first = rhythm->nr_bursts - MIN(rhythm->nr_bursts, TIMELINE_BURSTS);
	json_t *timeline = json_array();

	for (size_t i = first; i < rhythm->nr_bursts; i++) {
		const struct burst *burst = &rhythm->bursts[i];
		struct tallies tallies = activity_tallies(activity, burst->first, burst->end);
		json_int_t bytes = 0;

		vec_for_each(tally, &tallies.list)
			bytes += (json_int_t)tally->bytes;
		json_array_append_new(
			timeline,
			json_pack("{so so so? sI}", "start",
				  seconds_between(now_us, burst->start_us), "seconds",
				  seconds_between(burst->start_us, burst->end_us), "quiet_before",
				  i ? seconds_between(burst[-1].end_us, burst->start_us) : NULL,
				  "bytes", bytes));
		tallies_free(&tallies);
	}
	return timeline;
}

static const char *state_name(const struct device *device, const struct rhythm *rhythm)
{
	if (!device->tunables[TUNABLE_LEARN_ENABLED])
		return "off";
	if (rhythm->state == RHYTHM_REPEATING)
		return rhythm_in_burst(rhythm, &device->meter.activity) ? "communicating" :
									  "computing";
	if (rhythm->state == RHYTHM_STEADY)
		return "steady";
	if (*device->why_no_meter.text)
		return "unknown";
	return rhythm->state == RHYTHM_IDLE ? "idle" : "irregular";
}

static json_t *rhythm_report(const struct rhythm *rhythm, uint64_t now_us)
{
	return json_pack("{si so? so? so? so?}", "iterations", rhythm->iterations, "period",
			 rhythm->period_us ? seconds_between(0, rhythm->period_us) : NULL, "jitter",
			 rhythm->period_us ? seconds_between(0, rhythm->jitter_us) : NULL,
			 "communication",
			 rhythm->busy_us ? seconds_between(0, rhythm->busy_us) : NULL, "next_burst",
			 rhythm->next_us ? seconds_between(now_us, rhythm->next_us) : NULL);
}

int phase_show(struct request *request)
{
	const struct device *device = request->device;
	const struct meter *meter = &device->meter;
	struct collective collective;
	uint64_t now_us = io_now(device->io);
	struct rhythm rhythm;
	json_t *row;

	rhythm_find(&rhythm, &meter->activity);
	collective_find(&collective, &meter->activity, &rhythm);
	row = json_pack(
		"{ss ss ss ss? ss sI sI sI}", "dev", device->nic.name, "state",
		state_name(device, &rhythm), "kind", collective_name(collective.kind), "note",
		*device->why_no_meter.text ? device->why_no_meter.text : collective.note, "source",
		device->ops->counts ? "counters" : "psn", "qps", (json_int_t)meter->nr_qps,
		"busy_qps", (json_int_t)meter->nr_busy, "queries", (json_int_t)meter->nr_queries);
	json_object_update_new(row, rhythm_report(&rhythm, now_us));
	json_object_set_new(row, "flows", flows_report(device, &collective));
	json_object_set_new(row, "timeline", timeline_report(&meter->activity, &rhythm, now_us));
	json_array_append_new(request->rows, row);
	collective_free(&collective);
	return 0;
}

int phase_export(struct request *request)
{
	json_t *flows = flows_report(request->device, &request->device->learned);

	json_array_extend(request->rows, flows);
	json_decref(flows);
	return 0;
}
