# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Runs commands side by side, one a core, or $JOBS.

: "${JOBS:=$(nproc)}"
jobs_running=0

# jobs_start COMMAND...: waits for a free core. The command must record its own result.
jobs_start()
{
	if ((jobs_running >= JOBS)); then
		wait -n || true
	else
		jobs_running=$((jobs_running + 1))
	fi
	"$@" </dev/null &
}

# Prints a file in one piece, whatever the other jobs print.
jobs_print()
{
	flock "${1%/*}" cat "$1"
}
