/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_COMMANDS_H
#define ROCEMP_CLI_COMMANDS_H

#include "cli/cli.h"

extern const struct command plan_command;
extern const struct command schedule_command;
extern const struct command topo_command;

#endif
