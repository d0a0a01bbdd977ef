#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Other tc and XDP programs see every packet, while an agent is on their device and after it has left.

# shellcheck source=selftests/packet/lib.sh
source "$(dirname "$0")/../packet/lib.sh"

OTHER=/sys/fs/bpf/other PEER=192.0.2.2

agent()
{
	rocemp --run-dir "$TEST_TMP/run" "$@"
}

seen()
{
	bpftool -j map dump pinned $OTHER/seen | jq -c 'map(.formatted.value)'
}

# passes QPN: sends a packet each way. Prints what the others counted.
passes()
{
	local before

	before=$(seen)
	wire out $PEER "$1" only 0 >/dev/null
	wire in $PEER "$1" ack 0 >/dev/null
	seen | jq -c --argjson before "$before" '[., $before] | transpose | map(.[0] - .[1])'
}

programs()
{
	tc qdisc show dev near
	tc filter show dev near egress
	tc filter show dev near ingress
	ip link show near
}

mount -t bpf bpf /sys/fs/bpf
# Nobody answers ARP, so the agent's probes never leave.
ip address add 192.0.2.1/24 dev near
bpftool prog loadall "$ROCEMP_ROOT/build/bpf/bystander.bpf.o" $OTHER pinmaps $OTHER
tc qdisc add dev near clsact
for hook in egress ingress; do
	for priority in 1 60000; do
		tc filter add dev near $hook prio $priority bpf da pinned $OTHER/bystander_tc
	done
done
ip link set near xdpgeneric pinned $OTHER/bystander_xdp
before=$(programs)
wire_start

check_eq 'before the agent' '[2,2,1]' "$(passes 10)"
spawn rocemp --run-dir "$TEST_TMP/run" agent --dev near
pid=$!
wait_for 20 agent status >/dev/null || exit
agent path pin $PEER 50000 >/dev/null
check_eq 'beside it, ahead of its filters and behind them' '[2,2,1]' "$(passes 11)"
check 'and it has steered the packet' grep -q 'steering 1 of' <(agent status)
agent path unpin $PEER
kill $pid && wait $pid
check_eq 'after it has ended' '[2,2,1]' "$(passes 12)"
check_eq 'and the device is as it was' "$before" "$(programs)"
