#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# What needs real QPs or a real kernel to find out about a host: 'rocemp verify', a hash that
# changes, a container, and a kernel that is locked down.
#
#      s2.0    s2.1
#      s1.0    s1.1
#     h0 h1   h2 h3

# shellcheck source=selftests/agent_lib.sh
source "$(dirname "$0")/../agent_lib.sh"

FAKE_VENDOR=$ROCEMP_ROOT/build/doctor/fake_vendor.so

# prints STATUS REGEX COMMAND...
prints()
{
	local text status=0

	text=$("${@:3}" 2>&1) || status=$?
	echo "$text"
	[[ $status == "$1" && $text =~ $2 ]]
}

# verify HOST...: from h0, with each of those serving.
verify()
{
	local host addresses=() servers=() status=0

	for host; do
		addresses+=("$(fabric_addr "$host")")
		agent_run "$host" verify --serve "$(fabric_addr 0)" --dev "h$host" 2>/dev/null &
		servers+=($!)
	done
	agent_run 0 verify "${addresses[@]}" --dev h0 --duration-ms 300 ${REPORT:+--report} || status=$?
	wait "${servers[@]}"
	return $status
}

# reports STATUS REGEX HOST...: and the page names no address or device.
reports()
{
	REPORT=1 prints "$1" "$2" verify "${@:3}" >"$TEST_TMP/page" &&
		lacks '([0-9]+\.){3}[0-9]|\<(h|rxe)[0-9]' cat "$TEST_TMP/page" || ! cat "$TEST_TMP/page"
}

deaf()
{
	LD_PRELOAD=$FAKE_VENDOR FAKE_VENDOR_DEAF=1 "$@"
}

# leaf_goes_by port|qp
leaf_goes_by()
{
	fabric_exec s1.0 tc filter replace dev h0-0 ingress prio 1 handle 1 bpf da \
		obj "$ROCEMP_ROOT/build/bpf/hash_by_qp.bpf.o" sec "tc/$1"
}

# uplink SPINE: how h0's leaf reaches it.
uplink()
{
	fabric_exec s1.0 ip route show 10.0.2.0/24 | grep -o "via [0-9.]* dev s2.$1-0"
	echo onlink
}

# comes_to 0|1: h0's job comes to name the QP hash, or not to. Idle time is free.
comes_to()
{
	local tries

	for ((tries = 0; tries < 20; tries++)); do
		sleep 15
		agent_prints 0 'destination QP' job show
		(($? == $1)) && return
	done
	return 1
}

in_box()
{
	ip netns exec box "$@"
}

fabric_create --topology 'leaf-spine(2,2,2)' --icmp-limit off --rate 4 || exit

check 'four hosts: a label steers a QP' prints 0 $'\nyes: ' verify 2 1 3
check 'but not on a NIC that ignores it' prints 1 $'\nno: ' deaf verify 2 1 3
check 'two hosts cannot fill an uplink' prints 1 $'\nunknown: .*neighbour' verify 2
spawn rocemp verify --serve "$(fabric_addr 1)" --dev h2
check 'a host obeys only the one that it names' prints 1 'hung up' \
	rocemp verify "$(fabric_addr 2)" --dev h0
tap_stop_jobs
check 'a peer under the same leaf is refused' prints 1 'another leaf' verify 1
check 'a report tells of that too' reports 1 'traces leave the NIC +unknown +no second switch.* ADDRESS; ' 1

insmod "$ROCEMP_KO"
check 'a report covers traces, labels, PSNs, their cost and a live move' reports 0 \
	'Soft-RoCE.*the NIC +yes.*the label +yes.*PSNs move +yes.*median of.*move works +yes' 2 1 3
LD_PRELOAD=$FAKE_VENDOR agent_start 0 || exit
agent_run 0 path pin "$(fabric_addr 2)" 50000 >/dev/null
check 'a test whose labels the module replaces is refused' prints 1 'rocemp off' verify 2
agent_run 0 path unpin "$(fabric_addr 2)"
agent_stop 0

agent_start 0 --actuator label
agent_run 0 set probe_enabled 0 >/dev/null
agent_run 0 job add j --hosts <(agents_hosts_file 0 2) --pattern ring >/dev/null
fabric_exec s1.0 tc qdisc add dev h0-0 clsact
for mark in 1 2; do
	fabric_exec s1.0 ip rule add fwmark $mark table $mark
	# shellcheck disable=SC2046 # words of a route
	fabric_exec s1.0 ip route add 10.0.2.0/24 table $mark $(uplink $((mark - 1)))
done
leaf_goes_by qp
check 'a leaf that begins to hash the QP is noticed' comes_to 0
agent_run 0 set enabled 0 >/dev/null
check 'there, verify says no' prints 1 $'\nno: ' verify 2 1 3
leaf_goes_by port
check 'and it is noticed when that ends' comes_to 1
agent_run 0 job del j
agent_stop 0

modprobe macvlan
ip netns add box && defer ip netns del box
ip link add box link h0 netns box type macvlan
in_box ip -batch - <<<$'link set box up\naddress add 10.0.0.9/24 dev box'
check 'Soft-RoCE in a container is refused, with the reason' \
	wait_for 10 prints 1 'Soft-RoCE .* network namespace' in_box rocemp doctor --dev box
LD_PRELOAD=$FAKE_VENDOR spawn ip netns exec box rocemp --run-dir $AGENTS/box agent --dev box
wait_for 20 agent_run box path pin 10.0.0.9 50000 >/dev/null
[[ $(LD_PRELOAD=$FAKE_VENDOR in_box rocemp doctor --dev box) =~ GID\ ([0-9]+) ]]
spawn ip netns exec box rocemp-qp-cycle rxe0 "${BASH_REMATCH[1]}" 1
check "hardware's macvlan there has its QP labelled" wait_for 20 agent_prints box '"port": 50000' flow show
check 'which, on an unknown driver, is not called steering' \
	agent_prints box '"steering": false.*labelled 1 of 1 QPs' status
tap_stop_jobs
rmmod rocemp

mount -t securityfs securityfs /sys/kernel/security
if [[ ! -e /sys/kernel/security/lockdown ]]; then
	skip 'a kernel that is locked down' 'it has no lockdown'
	exit
fi
echo integrity >/sys/kernel/security/lockdown
check_fails 'a kernel that is locked down rejects the module' 'rejected|not permitted' insmod "$ROCEMP_KO"
agent_run 0 on >/dev/null
LD_PRELOAD=$FAKE_VENDOR agent_start 0
check 'the agent names the cause' agent_prints 0 'not steering: .*Secure Boot' status
check 'and traces all the same' agent_prints 0 '"hops".*"hops"' path show "$(fabric_addr 2)"
