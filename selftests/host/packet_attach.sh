#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Loading, adopting and removing the programs, beside those of others.

# shellcheck source=selftests/packet/lib.sh
source "$(dirname "$0")/../packet/lib.sh"

OBJECT=$ROCEMP_ROOT/build/bpf/packet.bpf.o
OTHER=$ROCEMP_ROOT/build/bpf/bystander.bpf.o
P=192.0.2.2

programs()
{
	tc filter show dev near egress && tc filter show dev near ingress &&
		ip link show near | sed -n 's|.*\(prog/xdp id [0-9]*\).*|\1|p'
}

# manual NAME: runs the manual's commands that follow the comment "# NAME".
manual()
{
	local commands

	commands=$(sed -n "/^    # $1\$/,/^\$/{s/eth0/near/g;p}" "$ROCEMP_ROOT/Documentation/internals/packet.md")
	[[ $commands ]] && (cd "$ROCEMP_ROOT" && bash -ec "$commands")
}

# age SECONDS: to the programs, their agent has been gone for that much longer.
age()
{
	local program

	program=$(tc -j filter show dev near egress | jq -n '[input[].options.prog.id | values][0]')
	"${PYTHON[@]}" "$ROCEMP_ROOT/selftests/packet/age.py" "$program" "$1" || exit
}

mount -t bpf bpf /sys/fs/bpf
wire_start

check_fails 'a NIC that offloads RoCE is refused' 'hardware.*--actuator label' \
	rocemp-actuator --offloaded packet near
check_fails 'so is a missing privilege' 'not permitted.*CAP_' \
	setpriv --bounding-set -all --inh-caps -all rocemp-actuator packet near
tc qdisc add dev near ingress
check_fails 'and a qdisc with no egress hook' 'replace that qdisc with clsact' \
	rocemp-actuator packet near
check_silent 'with nothing left behind' programs
tc qdisc del dev near ingress

actuator_start packet near
actuator_do near apply "$P=50001,50002"
check_eq 'it steers' 50001 "$(wire out $P 10 only 0)"
check 'from a filter that is not at priority 1' grep -q 'pref 4791 .*rocemp_egress' <(programs)
before=$(programs)
actuator_kill near
check_eq 'killed, it goes on steering old and new flows' '50001 50002' \
	"$(burst "out $P 10 only 1" "out $P 11 only 0")"
age 20
check 'for as long as a restart may take' grep -q '^5000[12]$' <(wire out $P 20 only 0)
age 30
check_eq 'after that new flows get ECMP, and live ones keep their ports' '49999 50001 50002' \
	"$(burst "out $P 21 only 0" "out $P 10 only 2" "out $P 11 only 1")"
actuator_start packet near
check 'its successor finds the flows' actuator_is near list \
	'map(select(.peer_qpn < 20).port) | sort == [50001, 50002]'
check 'and renews the rules' grep -q '^5000[12]$' <(wire out $P 22 only 0)
check_eq 'in the same programs' "$before" "$(programs)"
actuator_do near apply 192.0.2.3=50003
actuator_do near apply 192.0.2.3=50003
check_eq 'and replaces the rules that it inherited' 49999 "$(wire out $P 12 only 0)"
actuator_do near tune drain_time_us 1000
actuator_stop near
check_silent 'closed, it removes what the first one attached' programs

tc filter add dev near egress prio 1 handle 1 bpf da obj "$OTHER" sec tc
tc filter add dev near egress prio 4791 protocol ip bpf da obj "$OTHER" sec tc
ip link set near xdpgeneric obj "$OTHER" sec xdp
before=$(programs)
actuator_start packet near
actuator_do near apply "$P=50001"
ports "out $P 10 only 0" "in $P 20 ack 0" >/dev/null
check 'among other programs, and with XDP taken, it steers and reads ACKs' actuator_is near list \
	'.[0] | .port == 50001 and .qpn == 20'
actuator_stop near
check_eq 'and leaves the others as they were' "$before" "$(programs)"
tc qdisc del dev near clsact
ip link set near xdpgeneric off

check "the manual's commands load it by hand" manual Load
before=$(programs)
actuator_start packet near
actuator_do near apply "$P=50001"
ports "out $P 10 only 0" "in $P 20 ack 0" >/dev/null
check 'it is adopted' actuator_is near list '.[0] | .port == 50001 and .qpn == 20'
actuator_stop near
check_eq 'and left in place' "$before" "$(programs)"
check_eq 'without rules' 49999 "$(wire out $P 11 only 0)"
check "the manual's commands remove it" manual Remove
check_silent 'wholly' programs

check "the manual's commands load egress alone" manual 'Egress alone'
before=$(programs)
actuator_start packet near
actuator_do near apply "$P=50001"
ports "out $P 10 only 0" "in $P 20 ack 0" >/dev/null
check 'it gains an ingress program' actuator_is near list '.[0] | .port == 50001 and .qpn == 20'
actuator_stop near
check_eq 'and loses only that' "$before" "$(programs)"

ip link set near xdpgeneric obj "$OBJECT" sec xdp.frags
check_fails 'programs that were loaded apart are refused, with the way out' \
	"its own maps; remove it with 'ip link set dev near xdpgeneric off'" rocemp-actuator packet near
