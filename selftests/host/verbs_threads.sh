#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Under ThreadSanitizer: threads and children connect, query and destroy QPs while an agent moves
# them, and is killed.

# shellcheck source=selftests/verbs/lib.sh
source "$(dirname "$0")/../verbs/lib.sh"

TSAN=$STANDINS/tsan
MOVES=30

# stress DIRECTORY [PROVIDER]: ThreadSanitizer cannot cope with the widest address randomisation.
stress()
{
	local pid turn=0

	ROCEMP_RUN_DIR=$RUN ROCEMP_VERBS_DRAIN=1 TSAN_OPTIONS='halt_on_error=1 atexit_sleep_ms=0' \
		timeout 120 setarch -R env LD_LIBRARY_PATH="$1:$ROCEMP_ROOT/build" LD_PRELOAD=librocemp-verbs.so \
		"$1/client" "${@:2}" <<<"stress $MOVES" &
	pid=$!
	while kill -0 $pid 2>/dev/null; do
		pin $((50000 + turn % 8))
		((++turn != 5)) || { agent_kill; agent_start; }
		sleep 0.01
	done
	wait $pid
}

make -s -C "$ROCEMP_ROOT" verbs-tsan >&2 || exit
agent_start
pin 50000
check 'moves through libmlx5 race with nothing' stress "$TSAN" "$TSAN/libmlx5.so.1"
check 'nor do moves through SQD' stress "$TSAN"
check 'children steer QPs of their own meanwhile' stress "$STANDINS"
check 'some QPs were destroyed while they moved' \
	agent_says status '.devices[0].counters | .moves > 0 and .moves_abandoned > 0'
check 'none is left' wait_for 60 agent_says status '.devices[0].qps == 0'
