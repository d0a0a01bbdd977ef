#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# An observer of 1,280 simulated QPs, which is enough for it to read its maps in batches.

# shellcheck source=selftests/packet/lib.sh
source "$(dirname "$0")/../packet/lib.sh"
# shellcheck source=scripts/lib/simulator.sh
source "$ROCEMP_ROOT/scripts/lib/simulator.sh"

agent()
{
	rocemp --run-dir "$TEST_TMP/run" "$@"
}

# says FILTER ARGUMENT...
says()
{
	agent -j "${@:2}" >"$TEST_TMP/said" && jq -en "input | $1" "$TEST_TMP/said"
}

own_sysfs
simulator_rails 2
spawn rocemp --run-dir "$TEST_TMP/run" agent --dev near0 --dev near1 --mode observe
wait_for 60 agent status >/dev/null || exit
spawn rocemp-sim-bridge 1 20 64 4
wait_for 60 says '.devices[0].probed_paths == 80' status >/dev/null || exit
kill -USR1 $!

check 'each QP is listed once, paired and counted' wait_for 60 says \
	'(map([.peer, .peer_qpn]) | unique | length) == 1280 and length == 1280 and
	 all(.qpn == .peer_qpn and .bytes > 0 and .state == "unsteered")' flow show
check 'no packet was changed' says '.devices[0].counters | .steered + .sprayed == 0 and .no_rule >= 1280' status
check "top finds flows' paths" wait_for 10 says 'any(.flows[]; .hops)' top --count 1 --interval 2
# shellcheck disable=SC2016 # jq's variable
check "and sums those flows on each tier's links" jq -en \
	'input | (.flows | map(select(.hops)) | length) as $placed |
	 [.links | group_by(.direction)[] | map(.flows) | add] == [$placed, $placed]' "$TEST_TMP/said"
check 'the devices share the default budgets' says \
	'map(select(.dev == "near1")) | from_entries | .cpu_share_ppm == 4000 and .probe_max_rate == 250' get
check_fails 'a share of nothing is refused' '100 to 1000000' agent set cpu_share_ppm 0
