#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Bonded hosts: which port takes which members, a member that fails, and bonds that cannot be steered.
#
#        s2.0      s2.1
#     s1.0 s1.1  s1.2 s1.3
#        h0         h1

# shellcheck source=selftests/agent_lib.sh
source "$(dirname "$0")/../agent_lib.sh"

# The members that the switches count are those that each path names.
members_are_true()
{
	local peer port near far before

	peer=$(fabric_addr 1)
	while read -r port near far; do
		agent_run 0 path pin "$peer" "$port" >/dev/null || return
		before=$(($(fabric_bytes h0 '*' "$near") + $(fabric_bytes '*' h1 "$far")))
		echo '0 1 40000' | rocemp-load --flows - "$@" >/dev/null || return
		(($(fabric_bytes h0 '*' "$near") + $(fabric_bytes '*' h1 "$far") - before > 80000)) || return
	done < <(agent_run 0 -j path show | jq -r '.[] | "\(.port) \(.member[3:]) \(.peer_member)"')
	agent_run 0 path unpin "$peer"
}

# names_obstacle REGEX
names_obstacle()
{
	wait_for 20 agent_says 0 "any(.[0].notes[]; test(\"cannot balance.*$1\"))" rail show &&
		wait_for 60 agent_says 0 '.[0] | .state == "in-force" and (.guarantee | not)' job show
}

RING=(--order '0,1' --qps 2 --ack-timeout 18)

fabric_create --topology 'leaf-spine(1,4,1)+rails(2,leaf)' --bond layer3+4 --family 6 --icmp-limit off
agents_hosts_file 0 1 >"$HOSTS"
agents_start --actuator label
check 'one leaf, IPv6: a job is planned' agents_run job add j --hosts "$HOSTS" --pattern ring
check 'each pair of members is a path' agent_says 0 'length == 4' path show
check 'which its port takes' members_are_true --ipv6
check 'two QPs fill both members' carries '.share > 1.8' "${RING[@]}" --ipv6 --bytes 500000

ip link set h0 type bond xmit_hash_policy layer2+3
check 'another hash policy is named' names_obstacle 'xmit_hash_policy is layer2\\+3'
ip link set h0 type bond xmit_hash_policy layer3+4
ip link set h0-1 type bond_slave queue_id 2
check 'so is a choice by queue' names_obstacle 'by queue'
agents_run job del j
agents_stop
fabric_destroy

fabric_create --topology 'leaf-spine(4,1,2)+rails(2,pod)' --bond layer3+4 --icmp-limit off
agents_hosts_file 0 1 >"$HOSTS"
agents_start --actuator packet --policy adaptive
check 'two leaves: a job is planned' agents_run job add j --hosts "$HOSTS" --pattern ring
check 'over members and spines' agent_says 0 'length == 8' path show
check 'which their ports take' members_are_true

fabric_unplug 0 1
check 'a member without its carrier shows' wait_for 5 agent_says 0 \
	'.[0] | .state == "degraded" and .members["h0-1"] == "down"' rail show
check 'its peer learns of it' wait_for 10 agent_says 1 'map(.peer_member) == [0, 0, 0, 0]' path show
fabric_plug 0 1
check 'and of its return' wait_for 10 agent_says 1 'length == 8' path show

spawn rocemp-load "${RING[@]}" --duration 5 --interval 1 --ready "$TEST_TMP/ready" >"$TEST_TMP/load"
load=$!
wait_for 20 test -s "$TEST_TMP/ready"
sleep 1
fabric_blackhole h0 s1.0
wait $load
check 'QPs outlive a member that loses all in silence' \
	holds '.ok and (.timeline[4].flows[0] > 0.8)' cat "$TEST_TMP/load"
check 'which is named' agent_says 0 '.[0].members | .["h0-0"] == "dead" and .["h0-1"] != "dead"' rail show
agents_run job del j
check 'the agents stop' agents_stop
