/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_BASE_RUN_DIR_H
#define ROCEMP_BASE_RUN_DIR_H

/* Where the CLI and the verbs library look for the agent, unless they are told. */
#define DEFAULT_RUN_DIR "/run/rocemp"

#endif
