/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_CONTROL_H
#define ROCEMP_LINUX_CONTROL_H

/* The CLI's way in. The messages are private to one release: programs use the CLI's JSON. */

#include <sys/un.h>

#include "linux/agent.h"

#define CONTROL_VERSION 1
#define CONTROL_MAX_REQUEST (64 << 20)

int control_address(struct sockaddr_un *sa, const char *run_dir, struct error *err);
int control_open(struct agent *agent, struct error *err);
void control_close(struct agent *agent);

#endif
