#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Switches on which the source port does not fix the path. Only A's leaf is such a one.

# shellcheck source=selftests/doctor/lib.sh
source "$(dirname "$0")/../doctor/lib.sh"

# leaf_goes_by port|qp|chance
leaf_goes_by()
{
	at l0 tc filter replace dev host ingress prio 1 handle 1 bpf da \
		obj "$ROCEMP_ROOT/build/bpf/hash_by_qp.bpf.o" sec "tc/$1" || exit
}

# As systemd does on most hosts.
mount -t bpf bpf /sys/fs/bpf
small_fabric || skip_all 'the kernel cannot route over several paths'
at l0 tc qdisc add dev host clsact
for mark in 1 2; do
	at l0 ip rule add fwmark $mark table $mark
	at l0 ip route add 10.0.1.0/24 via 172.16.$((10 * mark - 10)).2 table $mark
done

leaf_goes_by port
check 'doctor passes a hash of the port' finds hash ok 'alone fixes' '' $B
leaf_goes_by chance
check 'it names a switch that sprays' finds hash problem 'different ways' 'adaptive routing' $B
leaf_goes_by qp
check 'and one that hashes the QP' finds hash problem 'destination QP' 'queue-pair hashing' $B

start_agents || exit
check 'a job there has no guarantee' prints "no guarantee: from $A to $B, .*destination QP" \
	add_job agent
check 'in JSON too' prints '"guarantee": false' agent -j job show
add_job agent_b >/dev/null
check 'nor at the host whose own leaf is sound' \
	prints "\"guarantee\": false.*from $A to $B, .*destination QP" agent_b -j job show
check 'the probes are not taken for QPs' prints '"qps": 0' agent -j status
