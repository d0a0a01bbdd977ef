#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# A QP with no plan loses one of three spines, and is sprayed over the others until that heals.

# shellcheck source=selftests/agent_lib.sh
source "$(dirname "$0")/../agent_lib.sh"

is_sprayed()
{
	agent_prints 0 'sprayed over 2 of 3' flow show
}

keeps_to_one_path()
{
	agent_prints 0 '"reason"' flow show && ! agent_prints 0 'sprayed over' flow show
}

fabric_create --topology 'leaf-spine(2,1,3)' --icmp-limit off || exit
# A port's first fault adds a qdisc, which empties its queue. Do that before there is traffic.
fabric_blackhole s2.0 && fabric_heal || exit
insmod "$ROCEMP_KO" && agents_start --actuator packet || exit
echo '0 1 16384' >"$TEST_TMP/flows"
rocemp-load --flows "$TEST_TMP/flows" --rounds 10000 --gap 0.1 >"$TEST_TMP/load" 2>/dev/null &
load=$!
for host in 0 1; do
	wait_for 60 agent_prints $host '3 of 3 paths' status >/dev/null || exit
done

check 'a whole fabric is not sprayed' keeps_to_one_path
fabric_blackhole s2.0
check 'an outage is' wait_for 60 is_sprayed
agent_run 0 set outage_spray 0
check 'unless the sender declines' wait_for 30 keeps_to_one_path
agent_run 0 set outage_spray 1
wait_for 30 is_sprayed >/dev/null || exit
agent_run 1 set outage_spray 0
check 'or the receiver does' wait_for 30 keeps_to_one_path
agent_run 1 set outage_spray 1
wait_for 30 is_sprayed >/dev/null || exit
fabric_heal
check 'the spray ends with the outage' wait_for 60 keeps_to_one_path
kill $load
wait $load
check 'and the QP lives through it all' holds '.failed_qps == 0 and .corrupt_messages == 0' \
	cat "$TEST_TMP/load"
check 'the agents end cleanly' agents_stop
