/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_TRACE_FETCH_H
#define ROCEMP_ENGINE_COORD_TRACE_FETCH_H

#include "engine/state/job.h"

/* The most peers that one request for traces lists. */
#define FETCH_MAX_PEERS 1024

/* As job_traced() in struct feature. */
void fetch_advance(struct job *job, bool traced, bool moved);
/* The agent at @host has called. @changed: its traces have. */
void fetch_hear_from(struct job *job, const struct addr *host, bool changed);
void fetch_close(struct job *job);
/* The @n-th way to reach a member's agent: sets the two addresses of @call. */
struct agent_call;
void member_choose_way(const struct member *member, unsigned int n, struct agent_call *call);

#endif
