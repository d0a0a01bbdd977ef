/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_PATHS_TRACE_ONCE_H
#define ROCEMP_ENGINE_PATHS_TRACE_ONCE_H

#include "engine/paths/tracer.h"

/*
 * Traces @peer to the end, with no agent. Fails only if it cannot begin; see trace->failure for the
 * rest. The caller frees trace->paths.
 */
int trace_once(struct trace *trace, const struct nic *nic, const struct addr *peer,
	       struct error *err);

#endif
