#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The main job, with each actuator, and what operators do around it.
#
#        s2.0   s2.1   s2.2      every leaf reaches every spine
#     s1.0      s1.1
#   h0 h1 h2  h3 h4 h5

# shellcheck source=selftests/agent_lib.sh
source "$(dirname "$0")/../agent_lib.sh"

BYTES=131072
RING=0,3,1,4,2,5

ring_load()
{
	most_flows $BYTES carries true --order $RING --bytes $BYTES "$@"
}

# One host at a time, as from a shell loop.
add_in_turn()
{
	local host

	for host in {0..5}; do
		agent_prints "$host" '"max_link_load": 1\.0,.*"guarantee": true' job add "$@" || return
	done
}

test_ring()
{
	agents_hosts_file ${RING//,/ } >"$HOSTS"
	check "$actuator: each host in turn gets the guarantee" add_in_turn ring --hosts "$HOSTS" --pattern ring
	check "$actuator: no QP, no claim to steer" agent_says 0 '.steering | not' status
	check_eq "$actuator: no link carries two of a ring's flows" 1 "$(ring_load --label 7)"
}

test_takeover()
{
	local load port

	port=$(agent_run 0 -j flow show | jq 'first(.[] | select(.job)).port')
	rm -f "$TEST_TMP/ready"
	rocemp-load --order 0,3 --duration 1000 --ready "$TEST_TMP/ready" >"$TEST_TMP/load" &
	load=$!
	check "$actuator: status says that it steers" wait_for 30 agent_prints 0 '"steering": true' status
	agent_stop 0 KILL 2>/dev/null
	sleep 1
	agent_start 0 --actuator "$actuator" --policy static
	check "$actuator: a new agent takes over the job" \
		wait_for 120 agent_prints 0 '"guarantee": true' job show ring
	check "$actuator: and the live QP, on its port" \
		agent_says 0 "any(.state == \"steered\" and .job == \"ring\" and .port == $port)" flow show
	kill $load
	check "$actuator: the transfer goes on unharmed" wait $load
	check "$actuator: and in order" holds 'all(.counters[]; . == 0)' cat "$TEST_TMP/load"
}

replanned()
{
	local host

	for host in {0..5}; do
		grep -q 'job ring: in force' "$AGENTS/$host.log" || return
	done
}

test_hash_change()
{
	truncate -s 0 "$AGENTS"/*.log
	fabric_reseed s1.0 77 && fabric_reseed s1.1 78
	check 'a new hash is noticed, and the job planned again' wait_for 120 replanned
	check_eq 'the new plan has no collision' 1 "$(ring_load)"
}

test_same_label()
{
	printf "$(fabric_addr 0) $(fabric_addr 4) $BYTES%.0s\n" 1 2 3 >"$TEST_TMP/flows"
	agent_run 0 job add three --flows "$TEST_TMP/flows" >/dev/null
	check_eq "$actuator: QPs that share a label are spread" 1 \
		"$(most_flows $BYTES carries true --flows "$TEST_TMP/flows" --label 7)"
	agent_run 0 job del three
}

test_one_leaf()
{
	agents_hosts_file 2 0 1 >"$HOSTS"
	check "$actuator: a job under one leaf says so" \
		agent_says 0 '.notes[0] | test("one leaf")' job add near --hosts "$HOSTS" --pattern ring
	check "$actuator: and installs nothing" agent_says 0 '.devices[0].rules == 0' status
	agent_run 0 job del near
}

test_pin()
{
	local peer port hop spine before

	peer=$(fabric_addr 3)
	while read -r port hop; do
		spine=$(fabric_owner "$hop") before=$(fabric_bytes s1.0 "$spine")
		agent_run 0 path pin "$peer" "$port" >/dev/null
		rocemp-load --flows <(echo 0 3 65536) >/dev/null
		check "$actuator: a pinned QP crosses $spine" \
			test $(($(fabric_bytes s1.0 "$spine") - before)) -gt 65536
	done < <(agent_run 0 -j path show "$peer" | jq -r '.[] | "\(.port) \(.hops[1])"')
	check "$actuator: unpins" agent_run 0 path unpin "$peer"
}

fabric_create --topology 'leaf-spine(2,3,3)' --addresses random --icmp-limit off
check "without rocemp, the ring's flows collide" test "$(ring_load --label 7)" -gt 1
for actuator in packet label; do
	agents_start --actuator $actuator --policy static
	test_ring
	test_takeover
	[[ $actuator == packet ]] || test_hash_change
	agents_run job del ring
	test_same_label
	test_one_leaf
	test_pin
	check "$actuator: the agents end cleanly" agents_stop
done
