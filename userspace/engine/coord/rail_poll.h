/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_RAIL_POLL_H
#define ROCEMP_ENGINE_COORD_RAIL_POLL_H

#include "engine/state/job.h"

/* Starts a poll for "rail env", unless one is running or will do. */
int handle_rail_poll(struct request *request);
void rail_poll_close(struct job *job);
/* What the agent tells another that asks about its rails. */
json_t *rails_pack(const struct engine *engine, const struct job *job);

#endif
