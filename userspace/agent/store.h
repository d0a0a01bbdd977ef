/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_AGENT_STORE_H
#define ROCEMP_AGENT_STORE_H

/* Jobs and pins are kept in the run directory, so that the next agent can take them over. */

#include "agent/job.h"

int store_load(struct agent *agent, struct error *err);
/* A failure is logged: it costs only the takeover. */
void store_save_job(const struct job *job);
void store_delete_job(const struct job *job);
void store_save_pins(const struct agent *agent);

#endif
