#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# With --dev auto, an agent serves each RoCE NIC as it comes and goes, at the address that is in use.
#
#     s2.0  s2.1
#     s1.0  s1.1     One agent serves all four NICs. The ring is 0 2 1 3.
#     0  1  2  3
# shellcheck disable=SC2317 # the helpers run through check

# shellcheck source=selftests/agent_lib.sh
source "$(dirname "$0")/../agent_lib.sh"

BYTES=131072
SECOND=(10.0.{0,2,1,3}.3)

start()
{
	mkdir -p $AGENTS
	rocemp --run-dir $AGENTS/0 agent --dev auto --actuator label &>>$AGENTS/0.log &
	AGENT_PIDS[0]=$!
	wait_for 30 agent_prints 0 '"state"' health >&2
}

# serves 'DEVICE...'
serves()
{
	[[ $(agent_run 0 get policy | awk 'NR > 1 { print $1 }' | xargs) == "$1" ]]
}

# served_at ADDRESS
served_at()
{
	agent_prints 0 "\"addresses\": \\[\"$1\"" status --dev h0
}

add_plain_device()
{
	ip link add plain up type veth peer name far netns s2.0 && ip address add 10.9.0.1/24 dev plain
}

add_second_addresses()
{
	local host

	for host in {0..3}; do
		echo "address add 10.0.$host.3/24 dev h$host noprefixroute"
		echo "route add throw 10.0.$host.3 table 100$host"
		echo "rule add pref 12 iif lo from 10.0.$host.3 table 100$host"
		defer ip rule delete pref 12
	done >"$TEST_TMP/commands"
	ip -batch "$TEST_TMP/commands"
}

modprobe ib_core && insmod "$ROCEMP_KO" || exit
start
check 'with no NIC it runs, and says what it lacks' \
	agent_prints 0 '"not working".*no device has a RoCE address' health

fabric_create --topology 'leaf-spine(2,2,2)' --icmp-limit off || exit
add_plain_device
check 'NICs that come are served, and a plain device is not' wait_for 20 serves 'h0 h1 h2 h3'
check 'they share the probes' agent_says 0 'all(.value == 125)' get probe_max_rate
rdma link add late type rxe netdev plain
check 'so is one whose RDMA device comes last' wait_for 20 serves 'h0 h1 h2 h3 plain'
ip link set plain down && ip link set plain name renamed up
check 'under its new name' wait_for 20 serves 'h0 h1 h2 h3 renamed'
ip link delete renamed
check 'one that goes is forgotten' wait_for 20 serves 'h0 h1 h2 h3'
check 'and costs no health' agent_run 0 health

add_second_addresses
check 'a second address is listed' wait_for 20 served_at '10.0.0.2", "10.0.0.3'
printf '%s\n' "${SECOND[@]}" >"$HOSTS"
check 'a job on second addresses is planned' agent_says 0 '.guarantee and .max_link_load == 1' \
	job add j --hosts "$HOSTS" --pattern ring
agent_stop 0
start
check 'the next agent takes it over' wait_for 60 agent_prints 0 '"guarantee": true' job show j
check_eq 'and it is collision-free' 1 "$(most_flows $BYTES carries true --hosts "$HOSTS" --bytes $BYTES)"

rocemp-load --hosts "$HOSTS" --ready "$TEST_TMP/ready" --pause &>/dev/null &
load=$!
wait_for 30 test -s "$TEST_TMP/ready" && wait_for 20 agent_prints 0 '"qps": [1-9]' status --dev h0 >&2
check_fails 'a running job keeps its address' 'busy at another address' \
	agent_run 0 job add k --hosts <(agents_hosts_file 0 2) --pattern ring
kill $load && wait $load
check 'until it ends' wait_for 60 agent_prints 0 '"guarantee": true' job show k
agent_run 0 job del j
agent_run 0 job del k
check 'with no job, an address stays' served_at 10.0.0.2
rocemp-load --hosts "$HOSTS" --pause &>/dev/null &
check 'until QPs use another' wait_for 30 served_at 10.0.0.3
kill $!

agent_run 0 off >/dev/null
add_plain_device
rdma link add late type rxe netdev plain
check "a NIC that comes after 'off' is off" wait_for 20 agent_prints 0 '"value": 0' get enabled --dev plain
ip link delete plain

# This kernel's Soft-RoCE carries nothing in a pod. portable/pods runs a job in two.
modprobe macvlan && ip netns add pod && ip link add net1 link h0 netns pod type macvlan &&
	ip -n pod -batch - <<<$'link set net1 up\naddress add 10.0.0.9/24 dev net1'
check "Soft-RoCE's macvlan in a pod is found, and refused" \
	wait_for 20 agent_prints 0 'does not listen in the network namespace of pod:net1' health
agent_run 0 on >/dev/null
check 'the agent ends cleanly' agent_stop 0
LD_PRELOAD=$ROCEMP_ROOT/build/doctor/fake_vendor.so start
check "hardware's is served" wait_for 20 agent_run 0 path pin --dev pod:net1 10.0.0.9 50000
[[ $(LD_PRELOAD=$ROCEMP_ROOT/build/doctor/fake_vendor.so ip netns exec pod rocemp doctor --dev net1) =~ GID\ ([0-9]+) ]]
spawn ip netns exec pod rocemp-qp-cycle rxe0 "${BASH_REMATCH[1]}" 1
check 'and its QP labelled from the host' \
	wait_for 20 agent_prints 0 '"port": 50000' flow show --dev pod:net1
kill $! && wait $!
ip netns delete pod
check 'a pod that is deleted is forgotten' wait_for 20 serves 'h0 h1 h2 h3'
agent_stop 0
check_fails 'one that can serve no NIC does not start' 'unknown actuator' \
	rocemp --run-dir $AGENTS/0 agent --dev auto --actuator magic
