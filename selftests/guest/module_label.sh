#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: 6.12 6.1
# The label actuator, from its operations down to the ports of real QPs on the wire.
#
#              / s2.0 \
#   h0 -- s1.0          s1.1 -- h1
#              \ s2.1 /
# shellcheck disable=SC2317 # the helpers run through check

# shellcheck source=selftests/module/lib.sh
source "$(dirname "$0")/../module/lib.sh"
# shellcheck source=selftests/tools/actuator.sh
source "$ROCEMP_ROOT/selftests/tools/actuator.sh"

ABI=$ROCEMP_ROOT/Documentation/ABI/testing/sysfs-class-net-rocemp
NVMET=/sys/kernel/config/nvmet

# The ports of the steered QPs, oldest first.
ports()
{
	actuator_get "$dev0" list \
		'sort_by(.qpn) | map(if .steered then .port else "-" end) | join(" ")'
}

# on_wire PORT...: new QPs with a label of their own send on each of these ports, and on no other.
on_wire()
{
	local port counts pref=0 protocol=ip

	((family == 4)) || protocol=ipv6
	{
		echo "qdisc add dev $dev0 clsact"
		for port in "${@/#/src_port }" ''; do
			echo "filter add dev $dev0 egress pref $((++pref)) protocol $protocol" \
				"flower ip_proto udp $port action pass"
		done
	} | tc -batch - || return
	rocemp-load --flows <(echo "$addr0 $addr1 64K") --qps $# --label 77 || return
	counts=$(tc -s filter show dev "$dev0" egress | awk '/Sent/ { printf "%d", ($4 > 0) }')
	tc qdisc del dev "$dev0" clsact
	echo "ports in use, then any other: $counts"
	[[ $counts =~ ^1{$#}0$ ]]
}

# apply_many COUNT: the rule for $addr1 comes last
apply_many()
{
	awk -v n="$1" -v last="$addr1=50005" 'BEGIN {
		printf "apply"
		for (i = 1; i < n; i++)
			printf " 11.%d.%d.%d=50000", i / 65536, i / 256 % 256, i % 256
		print "", last
	}' | rocemp-actuator label "$dev0" -
}

# NVMe over RDMA connects kernel QPs through rdma_cm, which brings its own labels.
nvme_connect()
{
	local port=$NVMET/ports/1

	modprobe -a nvmet-rdma nvme-rdma && mount -t configfs none ${NVMET%/*} &&
		mkdir $NVMET/subsystems/test $port || return
	echo 1 >$NVMET/subsystems/test/attr_allow_any_host
	echo rdma >$port/addr_trtype
	echo "ipv$family" >$port/addr_adrfam
	echo "$addr0" >$port/addr_traddr
	echo 4420 >$port/addr_trsvcid
	ln -s $NVMET/subsystems/test $port/subsystems/ || return
	echo "transport=rdma,traddr=$addr0,trsvcid=4420,nqn=test,nr_io_queues=1" >/dev/nvme-fabrics
}

# The target's port stays, since its removal can trip lockdep within nvmet-rdma.
nvme_disconnect()
{
	echo 1 >/sys/class/nvme/nvme0/delete_controller
	umount ${NVMET%/*}
}

# Reloads the module while a QP's owner and its mover race. Prints the moves made, and those failed.
race()
{
	local round racer

	rocemp-move-race "$dev0" &
	racer=$!
	for ((round = 0; round < ${RACE_ROUNDS:-2}; round++)); do
		wait_for 10 counters "$dev0" 'moved > 50' || break
		module_unload || break
		module_load
	done
	kill $racer && wait $racer && ((round == ${RACE_ROUNDS:-2}))
}

module_fabric 2
check_fails 'names a missing module' \
	"not loaded; run 'modprobe rocemp'" rocemp-actuator label h0 list
module_load || exit
check_fails 'names a missing privilege' 'needs CAP_NET_ADMIN' \
	setpriv --bounding-set -net_admin rocemp-actuator label h0 list
check_fails 'refuses a device that is not Ethernet' 'not an Ethernet' rocemp-actuator label lo list

actuator_start label "$dev0"
act "apply $addr1=50001,50002,50003" >/dev/null
connect --qps 2 --tclass 106
first=$!
check_eq 'announces and records each QP of its own device' \
	"$(jq -c --arg a "$addr0" --arg b "$addr1" --argjson pid $first \
		'map([$a, $b, .src_qpn, .dst_qpn, $pid, "rocemp-load", 106])' "$TEST_TMP/ready")" \
	"$(actuator_get "$dev0" events \
		'map(.qp | [.local, .peer, .qpn, .peer_qpn, .pid, .comm, .traffic_class])')"
check 'leaves a device without rules alone' counters "$dev1" 'unsteered_no_rule == 2 && !steered'

actuator_kill "$dev0"
connect --qps 2
second=$!
actuator_start label "$dev0"
check_eq 'the table outlives its agent; QPs take the ports in turn' \
	'50001 50002 50003 50001' "$(ports)"
check 'steered QPs carry their data' finish $first
act "apply $addr1=50001,50002,50002,50003" >/dev/null
connect --qps 3
third=$!
check_eq 'a new table fills the gaps that QPs left, a repeated port twice' \
	'50003 50001 50002 50002 50001' "$(ports)"
kill -KILL $second $third
wait $second $third 2>/dev/null
check 'forgets the QPs of a killed process' wait_for 5 counters "$dev0" '!qps'

act apply >/dev/null
connect --duration 60 --label 77 --depth 1 --message 16384
first=$!
name_qp
# Before Linux 5.17, rxe ignores the label.
[[ $(uname -r) == 5.* ]] || own_port='49152 + 77'
check 'a QP that connected with no rule and its own label can move' \
	actuator_has "$dev0" list "!steered && movable && port == ${own_port:-port}"
kill -USR1 $first
check 'a move takes a busy QP to the other spine' changes_spine
spine=$(busy_spine)
act "apply $addr1=50000" >/dev/null
check 'the list has its new port, which a rule leaves alone' \
	actuator_has "$dev0" list "steered && !moving && port == $port"
tune "$dev0" enabled 0
check 'a device that is off moves nothing' eval '! moves 52000'
check 'and says why' actuator_is "$dev0" list '.[0] | .mobility | test("switched off")'
tune "$dev0" enabled 1
check_fails 'refuses a move to a port that RoCE does not use' 'below 49152' \
	act "move $addr1 $peer_qpn 4791"
act "move $addr1 1 50000" >/dev/null
check 'a move of no QP is abandoned' wait_for 2 actuator_has "$dev0" events event_abandoned
check_eq 'the QP has stayed where it was moved' "$spine" "$(busy_spine)"
kill $first
check 'and its data is intact' wait $first

act "apply $addr1=49152,50000,65534" >/dev/null
check "overrides a library's label, on the wire" on_wire 49152 50000 65534

[[ $dev0 == h0 ]] ||
	check "a VLAN's QPs are not its parent's" counters h0 '!steered && !unsteered_no_rule'

check_fails 'refuses a port that no label gives' '49152 up' act "apply $addr1=49151"
check_fails 'refuses a rule without ports' 'has 0 ports' act "apply $addr1="
check_fails 'refuses two rules for a peer' 'same peer' act "apply $addr1=50000 $addr1=50001"
check 'refuses one rule too many' grep 'more than 65536 rules' <(apply_many 65537)
check 'refusals leave the table as it was' on_wire 49152 50000 65534
apply_many 65536 >/dev/null
check 'takes a full table' counters "$dev0" 'rules == 65536'

counters_mark
act 'tune max_qps 1' >/dev/null
connect --qps 2
check_eq 'steers from a full table, up to max_qps' 50005 "$(ports)"
check 'a QP past max_qps still works' finish $!
tune "$dev0" max_qps 1000
act 'tune enabled 0' >/dev/null
connect
check_eq 'records but does not steer when disabled' - "$(ports)"
finish $!
check 'counts why' \
	counters "$dev0" 'd_steered == 1 && d_unsteered_max_qps == 1 && d_unsteered_disabled == 1'
check_fails 'refuses a value out of range' 'enabled cannot be 2' act 'tune enabled 2'
check_fails 'refuses a path for a tunable' 'no tunable' act 'tune ../mtu 1500'
check_eq 'reports tunables and counters' '0 1' \
	"$({ act tunables && act counters; } | jq -rs '"\(.[0].enabled) \(.[1].unsteered_disabled)"')"
tune "$dev0" enabled 1

counters_mark
rocemp-qp-cycle rxe0 "$(fabric_gid 0)" 400 >"$TEST_TMP/cycle" &
wait_for 10 test -s "$TEST_TMP/cycle"
check 'forgets a QP on reset, and takes no note of a refused connection' \
	counters "$dev0" 'qps == 200 && d_connect_errors == 400'
check_eq 'lists more QPs than one message holds' 200 "$(act list | jq 'unique_by(.qpn) | length')"
kill $!
wait_for 5 counters "$dev0" '!qps'

act "apply $addr0=50013,50011,50012" >/dev/null
rocemp-qp-cycle rxe0 "$(fabric_gid 0)" 8 nccl >"$TEST_TMP/nccl" &
wait_for 10 test -s "$TEST_TMP/nccl"
check_eq "senders and receivers each take a rule's ports, in the rule's order" \
	'50013 50013 50011 50011 50012 50012 50013 50013' "$(ports)"
kill $!
wait_for 5 counters "$dev0" '!qps'

act "apply $addr0=50010,50011" >/dev/null
check 'a kernel user connects' nvme_connect
check_eq 'steers kernel QPs' '[[0,50010,true],[0,50010,true],[0,50011,true],[0,50011,true]]' \
	"$(act list | jq -c 'map([.pid, .port, .steered]) | sort')"
nvme_disconnect
check 'forgets kernel QPs' wait_for 5 counters "$dev0" '!qps'

act "apply $addr1=50040" >/dev/null
sleep 50
check 'a running actuator renews its lease' counters "$dev0" 'rules == 1 && rules_lease_ms > 30000'
counters_mark
connect
first=$!
kill -STOP "${actuator_pid[$dev0]}"
sleep 30
check 'the lease is long enough for a restart' counters "$dev0" 'rules == 1'
sleep 16
connect
second=$!
check 'a stopped actuator loses it' counters "$dev0" '!rules && d_unsteered_expired == 1'
kill -CONT "${actuator_pid[$dev0]}"
check 'and regains it when it resumes' wait_for 2 counters "$dev0" 'rules == 1'
connect
check_eq 'so only the QP in between keeps its own port' '50040 - 50040' "$(ports)"
finish $!
finish $second
check 'a steered QP outlives the lease' finish $first

actuator_stop "$dev0"
check 'close removes the rules' counters "$dev0" '!rules && !hook_misses'
rocemp-actuator --offloaded=802.3ad label "$dev0" "apply $addr1=50050" >/dev/null
check 'a bond that the NIC spreads gets no rules' counters "$dev0" "$? == 0 && !rules"
connect
check 'a NIC that ignores labels shows no port' object_is \
	"$(NIC_DRIVER=bnxt_en rocemp-actuator --offloaded label "$dev0" "apply $addr1=50050" list | tail -n 1)" \
	'qpn && !port && !steered'
check 'and gets no rules' counters "$dev0" '!rules'
finish $!
rocemp-actuator --offloaded=active-backup label "$dev0" "apply $addr1=50050" >/dev/null
check 'a bond with one active member gets them' counters "$dev0" 'rules == 1'
rocemp-genl-try "$dev0" "$addr1"
sleep 60
check 'a table that was committed without a lease stays' counters "$dev0" 'rules == 1 && !rules_lease_ms'
check_eq 'modinfo gives the version' "$(sed -n '1s/.*(\(.*\)).*/\1/p' "$ROCEMP_ROOT/debian/changelog")" \
	"$(modinfo -F version "$ROCEMP_KO")"
if [[ $(modinfo -F features "$ROCEMP_KO") == *hold* ]]; then
	check_eq 'documents every sysfs file' \
		"$(cd /sys/class/net/h0/rocemp && find . -type f -printf '%P\n' | sort)" \
		"$(sed -n 's|^What:.*/rocemp/||p' "$ABI" | sort)"
else
	skip 'documents every sysfs file' 'this build leaves out holding and reordering'
fi

actuator_start label "$dev0"
act "apply $addr1=50020" >/dev/null
connect --duration 1 --qps 2
kill -USR1 $!
check 'unloads under traffic' module_unload
check 'which goes on' wait $!
check_fails 'a running agent learns that it has gone' 'not loaded' act list

module_load
race >"$TEST_TMP/race" && read -r nr_moved nr_failed <"$TEST_TMP/race"
check "moves race with the owner's modify, reset and destroy, and with unloading" \
	counters "$dev0" "${nr_moved:-0} > 100 && ${nr_failed:-0} > 10 && !qps"
act "apply $addr1=50030" >/dev/null
act events >/dev/null
connect
check_eq 'and carries on once it is back' 50030 "$(actuator_get "$dev0" events '.[].qp.port')"
# Only a VLAN: under its own device, rxe keeps "ip" waiting for as long as the process lives.
[[ $dev0 == h0 ]] || check 'a device can go while it has QPs' ip link del "$dev0"
kill -KILL $!
wait $! 2>/dev/null
check 'and the module after it' module_unload
