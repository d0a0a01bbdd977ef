/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_TRACE_H
#define ROCEMP_MODEL_TRACE_H

#include "model/linear.h"
#include "model/path.h"

/* What is known of the ways to one peer. */
struct trace {
	struct addr peer;
	/* They grow during the first search. A later one replaces them only when it ends. */
	struct paths paths;
	bool complete; /* a search, or the sketch before it, has ended with these paths */
	bool running; /* it ends with a draft, whose proof then goes on */
	bool stale; /* a check has contradicted the paths, and no search has ended since */
	bool audited; /* paths.loose rests on a test, at this peer or at one as far away */
	struct qp_offsets qp_offsets;
	const char *failure; /* why the peer cannot be traced, if so */
	uint64_t probes, replies, usec; /* of the last search */
};

/* Whether it has yet to end in proven paths or in a failure. */
static inline bool trace_is_busy(const struct trace *trace)
{
	return trace->running || (trace->paths.draft && !trace->failure);
}

#endif
