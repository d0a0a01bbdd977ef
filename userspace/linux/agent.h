/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_AGENT_H
#define ROCEMP_LINUX_AGENT_H

#include <sys/un.h>

#include "engine/engine.h"
#include "model/hop_names.h"

/* The CLI's way in. The messages are private to one release: programs use the CLI's JSON. */
#define CONTROL_VERSION 1
#define CONTROL_MAX_REQUEST (64 << 20)

struct agent_config {
	struct engine_config engine;
	struct switch_names switch_names; /* for the engine to borrow */
	const char *run_dir, *state_dir;
	const char *metrics_file; /* or NULL */
};

int control_address(struct sockaddr_un *sa, const char *run_dir, struct error *err);
/* Serves until SIGTERM or SIGINT. */
int agent_run(const struct agent_config *config, struct error *err);

#endif
