#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# A plan holds for any QPs, and "guarantee" and "health" say so only while it does.
#
#     s2.0   s2.1   s2.2      every leaf reaches every spine
#    s1.0           s1.1
#   h0  h1         h2  h3

# shellcheck source=selftests/agent_lib.sh
source "$(dirname "$0")/../agent_lib.sh"

BYTES=131072
FLOWS=$TEST_TMP/flows

# flows 'SRC DST'...: prints a flows file.
flows()
{
	local pair

	for pair; do
		echo "$(fabric_addr "${pair% *}") $(fabric_addr "${pair#* }") $BYTES"
	done
}

# health_is CODE REGEX
health_is()
{
	local text code=0

	text=$(agent_run 0 health) || code=$?
	echo "$code: $text"
	((code == $1)) && [[ $text =~ $2 ]]
}

doubts()
{
	agent_prints 0 "\"guarantee\": false.*no guarantee: [^\"]*$1" job show j
}

guaranteed()
{
	agent_prints 0 '"guarantee": true' job show j
}

# crossed FROM TO COMMAND...: prints the spines over which FROM sent to TO more than probes would.
crossed()
{
	local before

	before=$(fabric_counters "$1" 's2.*') && "${@:3}" >&2 || return
	paste <(echo "$before") <(fabric_counters "$1" 's2.*') |
		awk -v least="$2" '$10 - $5 >= least { printf "%s ", $2 }'
}

test_sets()
{
	local data

	flows '0 2' '0 2' '1 3' '1 3' >"$FLOWS"
	check 'a job is planned' holds '[., inputs] | all(.guarantee)' agents_run -j job add j --flows "$FLOWS"
	check 'and all is well' health_is 0 '^well$'
	check 'status starts with that' grep -Ex 'rocemp [0-9.]+ is well' <(agent_run 0 status | head -n 1)
	check_eq 'fewer QPs than the file lists do not meet' 1 \
		"$(most_flows $BYTES carries true --flows <(flows '0 2' '1 3'))"
	check_eq 'nor do more' 1 "$(most_flows $BYTES carries true --flows <(flows '0 2' '1 3') --qps 2)"
	agents_run set probe_enabled 0 >/dev/null
	data=$(crossed s1.0 16 carries true --flows <(flows '0 2') --message 4096)
	check_eq 'ACKs return over the spine of their data' "$data" \
		"$(crossed s1.1 16 carries true --flows <(flows '0 2') --message 4096)"
	agents_run set probe_enabled 1 >/dev/null
	check 'traffic as planned keeps the guarantee' guaranteed
	rocemp-load --flows <(flows '0 3') --duration 3 >/dev/null
	check 'other traffic ends it' doubts "sends data to $(fabric_addr 3)"
	rocemp-load --flows <(flows '0 2') --duration 3 >/dev/null
	check 'until the planned traffic runs again' guaranteed
	agents_run job add k --flows "$FLOWS" >/dev/null
	check 'a new job of the same hosts takes the peer over' agent_says 0 '.[0].guarantee' job show k
	check 'and the unused one says that it yields' doubts 'yields to that of job k'
	agents_run job del k >/dev/null
	rocemp-load --flows <(flows '0 2') --qps 6 --duration 2 >/dev/null
	check 'a pair that had a QP for every spine then takes them all' \
		agent_prints 0 'dealt over all paths' flow show
}

test_faults()
{
	local spine port

	agent_run 0 off --dev h0 >/dev/null
	check "'off' ends the guarantee" doubts 'switched off'
	check 'and the agent is not working' health_is 2 '^not working.*switched off'
	agent_run 0 on --dev h0 >/dev/null
	read -r port spine < <(agent_run 0 -j flow show | jq -r 'first(.[]) | "\(.port) \(.hops[1])"')
	fabric_blackhole s1.0 "$(fabric_owner "$spine")"
	check 'a dead link ends it' wait_for 30 doubts 'is dead'
	check 'and is the first cause' wait_for 10 health_is 1 $'^degraded[^\n]*\n[^\n]*the link to [^\n]* is dead'
	check 'the metrics have that' wait_for 20 grep -x 'rocemp_health 1' "$TEST_TMP/h0.prom"
	check 'and the release' grep -Fx "rocemp_build_info{version=\"$(modinfo -F version "$ROCEMP_KO")\"} 1" \
		"$TEST_TMP/h0.prom"
	agent_run 0 path pin "$(fabric_addr 2)" "$port" >/dev/null
	check 'a pin sends no new QP into it' carries true --flows <(flows '0 2') --qps 3
	agent_run 0 path unpin "$(fabric_addr 2)"
	fabric_heal
}

test_store()
{
	local plan

	plan=$(agent_run 0 job show j | cut -c-30)
	mount --bind $AGENTS/0 $AGENTS/0 && mount -o remount,bind,ro $AGENTS/0
	check_fails 'a job that cannot be stored is refused' 'cannot write' agent_run 0 job add k --flows "$FLOWS"
	check_fails 'so is its removal' 'cannot remove' agent_run 0 job del j
	check_fails 'and a pin' 'cannot write' agent_run 0 path pin "$(fabric_addr 3)" 50000
	umount $AGENTS/0
	check 'none of them changes anything' agent_says 0 'map(.name) == ["j"]' job show
	check 'or pins anything' lacks 'pinned' agent_run 0 flow show
	check_eq 'the job is as it was' "$plan" "$(agent_run 0 job show j | cut -c-30)"

	agent_run 0 job add slow --flows <(echo "$(fabric_addr 0) 10.0.77.2") &>/dev/null &
	wait_for 10 agent_prints 0 learning job show slow >/dev/null
	agent_stop 0 KILL 2>/dev/null
	check 'with no agent, nothing is working' health_is 2 'no agent'
	agent_start 0 --actuator label
	check 'a job that was still tracing outlasts a restart' agent_says 0 'map(.name) == ["j", "slow"]' job show
	agent_run 0 job del slow
}

# These are the files as the first release wrote them.
test_first_release()
{
	agent_stop 0
	cat >$AGENTS/0/job.j.json <<-END
		{"version":1,"job":{"name":"j","hosts":["10.0.0.2","10.0.2.2","10.0.1.2","10.0.3.2"],"flows":[[0,1,131072,0],[0,1,131072,0],[2,3,131072,0],[2,3,131072,0]],"seed":0,"scheme":"optimal"},"ports":[{"local":"10.0.0.2","peer":"10.0.2.2","port":50001},{"local":"10.0.0.2","peer":"10.0.2.2","port":50002,"joint":true}]}
	END
	echo '{"version":1,"ports":[{"local":"10.0.0.2","peer":"10.0.3.2","port":50003}]}' >$AGENTS/0/pins.json
	fabric_blackhole s1.0 h0
	agent_start 0 --actuator label
	check "the first release's job and pins are in force at once" agent_says 0 \
		'map([.peer, .port, .job]) | sort ==
		 [["10.0.2.2", 50001, "j"], ["10.0.2.2", 50002, "j"], ["10.0.3.2", 50003, null]]' flow show
	fabric_heal
	check 'and the job is planned again' wait_for 90 guaranteed
	agent_run 0 path unpin 10.0.3.2
}

test_members()
{
	agents_run job del j
	agents_hosts_file 0 3 >"$HOSTS"
	check 'a job with no pattern guesses no traffic' \
		agent_says 0 '.flows == 0 and .guarantee == false and .state == "in-force"' job add m --hosts "$HOSTS"
	agent_run 0 path show "$(fabric_addr 3)" >/dev/null && sleep 1
	check_eq 'its QPs take distinct paths' 1 \
		"$(most_flows $((BYTES / 3)) carries true --flows <(flows '0 3') --qps 3 --label 7)"
	agent_run 0 job del m
}

# To the hosts, a subnet that is bridged over the fabric looks like one switch.
test_bridged()
{
	local end

	ip netns add far && defer ip netns del far
	ip link add near type veth peer name far netns far && defer ip link del near
	ip address add 10.9.0.1/24 dev near && ip link set near up
	ip -n far address add 10.9.0.2/24 dev far && ip -n far link set far up
	spawn rocemp --run-dir /run/near agent --dev near --actuator label 2>/dev/null
	spawn ip netns exec far rocemp --run-dir /run/far agent --dev far --actuator verbs 2>/dev/null
	printf '10.9.0.%s\n' 1 2 >"$HOSTS"
	for end in far near; do
		wait_for 30 rocemp --run-dir /run/$end status &>/dev/null
		rocemp --run-dir /run/$end job add j --hosts "$HOSTS" --pattern ring >"$TEST_TMP/job"
	done
	check 'hosts with no router between them get no guarantee' grep 'no guarantee: no router' "$TEST_TMP/job"
}

fabric_create --topology 'leaf-spine(2,2,3)' --icmp-limit off
agent_start 0 --actuator label --metrics-file "$TEST_TMP/h0.prom"
for host in 1 2 3; do
	agent_start $host --actuator label
done
test_sets
test_faults
test_store
test_first_release
test_members
check 'the agents end cleanly' agents_stop
test_bridged
