// SPDX-License-Identifier: GPL-2.0-only
#include "engine/paths/trace_once.h"

static void trace_ignore_change(void *context, const struct trace *trace, bool moved)
{
}

static int trace_await(struct trace *result, struct tracer *tracer, sd_event *loop,
		       const struct addr *peer, struct error *err)
{
	const struct trace *trace = tracer_want(tracer, peer, true, err);

	if (!trace)
		return -1;
	while (trace->running) {
		int ret = sd_event_run(loop, UINT64_MAX);

		if (ret < 0)
			return error_set(err, "the event loop failed: %s", strerror(-ret));
	}
	*result = *trace;
	paths_copy(&result->paths, &trace->paths);
	return 0;
}

int trace_once(struct trace *trace, const struct nic *nic, const struct addr *peer,
	       struct error *err)
{
	struct tracer_config config = { .nic = nic, .changed = trace_ignore_change };
	int ret = sd_event_new(&config.loop);
	struct tracer *tracer;

	*trace = (struct trace){};
	if (ret < 0)
		return error_set(err, "cannot start the event loop: %s", strerror(-ret));
	tracer = tracer_open(&config, err);
	ret = tracer ? trace_await(trace, tracer, config.loop, peer, err) : -1;
	tracer_close(tracer);
	sd_event_unref(config.loop);
	return ret;
}
