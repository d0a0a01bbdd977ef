#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# QPs of h0 leave through h1, the other NIC of its host, but never through h4, which is cut off.
#
#          s2.0    s2.1
#     s1.0   s1.1   s1.2   s1.3   s1.4
#      h0     h1     h2     h3     h4

# shellcheck source=selftests/agent_lib.sh
source "$(dirname "$0")/../agent_lib.sh"

leaves_by()
{
	agent_says 0 "any(.[]; .leaves_by == \"$1\")" flow show
}

stream()
{
	printf '%s\n' '0 2' '0 3' >"$TEST_TMP/flows"
	spawn rocemp-load --flows "$TEST_TMP/flows" --duration 600 --interval 1 --ack-timeout 19 \
		>"$TEST_TMP/load"
	load=$!
}

# ends FILTER
ends()
{
	kill $load && wait $load && holds ".ok and ($1)" cat "$TEST_TMP/load"
}

fabric_create --topology 'leaf-spine(5,1,2)' --icmp-limit off
fabric_blackhole s1.4 's2.*'
agent_start 2 --actuator label
agent_start 3 --actuator label
agent_start 0 --dev h4 --dev h1 --actuator packet --policy adaptive

stream
check 'one of two QPs takes the other rail' wait_for 60 leaves_by h1
sleep 4
ends 'all(.counters[]; . == 0) and (.timeline[-3].flows | add) > 1.7' >"$TEST_TMP/why"
check_eq 'in order, and both rails fill' 0 "$?$(cat "$TEST_TMP/why")"
check 'the rail that cannot deliver has carried only traces' test "$(fabric_bytes h4)" -lt 8000
check 'the lender takes them for no QP of its own' agent_says 0 \
	'.devices[0] | .qps == 0 and .counters.guests > 100' status --dev h1

stream
wait_for 60 leaves_by h1 >/dev/null
ip -n s1.1 link set h1-0 down
check 'the lender loses its carrier' wait_for 5 agent_says 0 'all(.[]; .leaves_by == null)' flow show
sleep 3
ends '(.timeline[-2].flows | add) > 0.5' >"$TEST_TMP/why"
check_eq 'and the QP carries on' 0 "$?$(cat "$TEST_TMP/why")"
check 'the agents stop' agents_stop
