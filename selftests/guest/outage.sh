#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# A QP with no plan loses one of three spines, and is sprayed over the others until that heals.
# Then a spray's receiver stops restoring order, in each way that it can.

# shellcheck source=selftests/agent_lib.sh
source "$(dirname "$0")/../agent_lib.sh"

COUNTERS=/sys/class/net/h1/rocemp/counters

is_sprayed()
{
	agent_prints 0 'sprayed over 2 of 3' flow show
}

keeps_to_one_path()
{
	local flows

	flows=$(agent_run 0 -j flow show) && [[ $flows == *'"reason"'* && $flows != *'sprayed over'* ]]
}

# ends_spray MOST COMMAND...: after the command the spray ends, and the QP goes back MOST times at most.
ends_spray()
{
	local before

	wait_for 60 agent_prints 0 'sprayed over 3 of 3' flow show && sleep 1 || return
	before=$(fabric_retransmits 0)
	"${@:2}"
	# A spray that merely pauses is back after 2 s.
	sleep 7
	keeps_to_one_path && sleep 1 && keeps_to_one_path || return
	echo "it went back $(($(fabric_retransmits 0) - before)) times"
	(($(fabric_retransmits 0) - before <= $1))
}

fabric_create --topology 'leaf-spine(2,1,3)' --icmp-limit off || exit
# A port's first fault adds a qdisc, which empties its queue. Do that before there is traffic.
fabric_blackhole s2.0 && fabric_heal || exit
# One path is longer, so that sprayed packets overtake each other.
modprobe sch_netem && tc -n s1.0 qdisc replace dev s2.1-0 root netem delay 10ms || exit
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

agents_run set policy spray >/dev/null || exit
check 'a receiver that is switched off costs no packet' ends_spray 0 agent_run 1 off --dev h1
agent_run 1 on --dev h1 >/dev/null || exit
check 'nor does one whose agent is killed' ends_spray 0 agent_stop 1 KILL
agent_start 1 --actuator packet --policy spray || exit
check 'or stopped' ends_spray 0 agent_stop 1
agent_start 1 --actuator packet --policy spray || exit
check 'or whose module is unloaded' ends_spray 0 rmmod rocemp
kill $load
wait $load
check 'and the QP lives through it all' holds '.failed_qps == 0 and .corrupt_messages == 0' \
	cat "$TEST_TMP/load"

agent_run 0 set policy adaptive >/dev/null && insmod "$ROCEMP_KO" || exit
wait_for 60 grep -qv '^0$' $COUNTERS/reorder_lease_ms || exit
fabric_loss_even s1.0 's2.*' 50 2000
check 'beside a receiver that reorders, a QP on one path recovers from loss' \
	holds '.ok and .counters.completer_retry_err > 0' rocemp-load --flows <(echo '0 1 512K')
check_eq 'without waiting for the module' 0 "$(<$COUNTERS/reorder_timeouts)"
check 'the agents end cleanly' agents_stop
