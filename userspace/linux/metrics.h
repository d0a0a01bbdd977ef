/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_METRICS_H
#define ROCEMP_LINUX_METRICS_H

#include "linux/agent.h"

/* Keeps the configured file up to date, if there is one. Fails if it cannot be written now. */
int metrics_open(struct agent *agent, struct error *err);
/* Removes the file, so that no collector takes it for a live agent's. */
void metrics_close(struct agent *agent);

#endif
