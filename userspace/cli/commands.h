/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_COMMANDS_H
#define ROCEMP_CLI_COMMANDS_H

#include "cli/cli.h"

extern const struct command agent_command;
extern const struct command status_command;
extern const struct command health_command;
extern const struct command job_command;
extern const struct command path_command;
extern const struct command flow_command;
extern const struct command link_command;
extern const struct command fabric_command;
extern const struct command rail_command;
extern const struct command cluster_command;
extern const struct command phase_command;
extern const struct command monitor_command;
extern const struct command top_command;
extern const struct command collision_command;
extern const struct command gather_command;
extern const struct command get_command;
extern const struct command set_command;
extern const struct command reload_command;
extern const struct command off_command;
extern const struct command on_command;
extern const struct command clear_command;
extern const struct command doctor_command;
extern const struct command verify_command;
extern const struct command plan_command;
extern const struct command schedule_command;
extern const struct command topo_command;
extern const struct command run_command;

#endif
