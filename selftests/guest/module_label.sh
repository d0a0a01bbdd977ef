#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: 6.12 6.1
# The label actuator, from its operations down to the ports of real QPs on the wire.
#
#   h0 -- s1.0 -- s2.0 -- s1.1 -- h1
# shellcheck disable=SC2317 # the helpers run through check

# shellcheck source=selftests/module/lib.sh
source "$(dirname "$0")/../module/lib.sh"

NVMET=/sys/kernel/config/nvmet

act()
{
	rocemp-actuator label "$dev" "$@"
}

# connect OPTION...: idle QPs from h0 to h1, in process $!
connect()
{
	rm -f "$TEST_TMP/ready"
	rocemp-load --flows <(echo "$self $peer 64K") --ready "$TEST_TMP/ready" --pause "$@" \
		>/dev/null &
	wait_for 10 test -s "$TEST_TMP/ready"
}

# finish PID: its QPs carry their data, and go.
finish()
{
	kill -USR1 "$1" && wait "$1"
}

# ports_of QPS: the ports of the steered ones, oldest first
ports_of()
{
	jq -r 'sort_by(.qpn) | map(if .steered then .port else "-" end) | join(" ")' <<<"$1"
}

ports()
{
	ports_of "$(act list)"
}

# on_wire PORT...: new QPs with a label of their own send on each of these ports, and on no other.
on_wire()
{
	local port protocol=ip counts

	[[ $peer != *:* ]] || protocol=ipv6
	{
		echo "qdisc add dev $dev clsact"
		for port in "${@/#/src_port }" ''; do
			echo "filter add dev $dev egress pref $((${port#* } + 0 ? ${port#* } + 0 : 65535))" \
				"protocol $protocol flower ip_proto udp $port action pass"
		done
	} | tc -batch - || return
	rocemp-load --flows <(echo "$self $peer 64K") --qps $# --label 77 || return
	counts=$(tc -s filter show dev "$dev" egress | awk '/Sent/ { printf "%d", ($4 > 0) }')
	tc qdisc del dev "$dev" clsact
	echo "ports in use, then any other: $counts"
	[[ $counts =~ ^1{$#}0$ ]]
}

# ask COMMAND: of the actuator in the coprocess; sets $answer
ask()
{
	echo "$1" >&"${AGENT[1]}" && read -r answer <&"${AGENT[0]}"
}

# apply_many COUNT: the rule for $peer comes last
apply_many()
{
	awk -v n="$1" -v last="$peer=50005" 'BEGIN {
		printf "apply"
		for (i = 1; i < n; i++)
			printf " 11.%d.%d.%d=50000", i / 65536, i / 256 % 256, i % 256
		print "", last
	}' | act -
}

# NVMe over RDMA connects kernel QPs through rdma_cm, which brings its own labels.
nvme_connect()
{
	local port=$NVMET/ports/1

	modprobe -a nvmet-rdma nvme-rdma && mount -t configfs none ${NVMET%/*} &&
		mkdir $NVMET/subsystems/test $port || return
	echo 1 >$NVMET/subsystems/test/attr_allow_any_host
	echo rdma >$port/addr_trtype
	echo ipv4 >$port/addr_adrfam
	echo "$self" >$port/addr_traddr
	echo 4420 >$port/addr_trsvcid
	ln -s $NVMET/subsystems/test $port/subsystems/ &&
		echo "transport=rdma,traddr=$self,trsvcid=4420,nqn=test,nr_io_queues=1" >/dev/nvme-fabrics
}

nvme_disconnect()
{
	echo 1 >/sys/class/nvme/nvme0/delete_controller
	rm $NVMET/ports/1/subsystems/test
	rmdir $NVMET/ports/1 $NVMET/subsystems/test
	umount ${NVMET%/*}
}

create()
{
	fabric_create --topology 'leaf-spine(2,1,1)' "$@" || exit
	dev=$(fabric_dev 0) self=$(fabric_addr 0) peer=$(fabric_addr 1)
}

create
check_fails 'names a missing module' 'not loaded; run "modprobe rocemp"' act list
module_load || exit
check_fails 'names a missing privilege' 'needs CAP_NET_ADMIN' \
	setpriv --bounding-set -net_admin rocemp-actuator label h0 list
check_fails 'refuses a device that is not Ethernet' 'not an Ethernet' rocemp-actuator label lo list

coproc AGENT { exec rocemp-actuator label h0 -; }
ask "apply $peer=50001,50002,50003"
connect --qps 2 --tclass 106
first=$!
ask events
check_eq 'announces and records each QP of its own device' \
	"$(jq -c --arg self "$self" --arg peer "$peer" --argjson pid $first \
		'map([$self, $peer, .src_qpn, .dst_qpn, $pid, "rocemp-load", 106])' "$TEST_TMP/ready")" \
	"$(jq -c 'map(.qp | [.local, .peer, .qpn, .peer_qpn, .pid, .comm, .traffic_class])' <<<"$answer")"
check 'leaves a device without rules alone' counters h1 'unsteered_no_rule == 2 && !steered'

{ kill -KILL "$AGENT_PID" && wait "$AGENT_PID"; } 2>/dev/null
connect --qps 2
second=$!
check_eq 'the table outlives its agent; QPs take the ports in turn' '50001 50002 50003 50001' "$(ports)"
check 'steered QPs carry their data' finish $first
act "apply $peer=50001,50002,50002,50003" >/dev/null
connect --qps 3
third=$!
check_eq 'a new table fills the gaps that QPs left, a repeated port twice' \
	'50003 50001 50002 50002 50001' "$(ports)"
kill -KILL $second $third
wait $second $third 2>/dev/null
check 'forgets the QPs of a killed process' wait_for 5 counters h0 '!qps'

act "apply $peer=49152,50000,65534" >/dev/null
check "overrides a library's label, on the wire" on_wire 49152 50000 65534

check_fails 'refuses a port that no label gives' '49152 up' act "apply $peer=49151"
check_fails 'refuses a rule without ports' 'has 0 ports' act "apply $peer="
check_fails 'refuses two rules for a peer' 'same peer' act "apply $peer=50000 $peer=50001"
check 'refuses one rule too many' grep 'more than 65536 rules' <(apply_many 65537)
check 'refusals leave the table as it was' on_wire 49152 50000 65534
apply_many 65536 >/dev/null
check 'takes a full table' counters h0 'rules == 65536'

counters_mark
act 'tune max_qps 1' >/dev/null
connect --qps 2
check_eq 'steers from a full table, up to max_qps' 50005 "$(ports)"
check 'a QP past max_qps still works' finish $!
act 'tune max_qps 1000' 'tune enabled 0' >/dev/null
connect
check_eq 'records but does not steer when disabled' - "$(ports)"
finish $!
check 'counts why' counters h0 'd_steered == 1 && d_unsteered_max_qps == 1 && d_unsteered_disabled == 1'
check_fails 'refuses a value out of range' 'enabled cannot be 2' act 'tune enabled 2'
check_fails 'refuses a path for a tunable' 'no tunable' act 'tune ../mtu 1500'
check_eq 'reports tunables and counters' '0 1' \
	"$(act tunables counters | jq -rs '"\(.[0].enabled) \(.[1].unsteered_disabled)"')"
tune h0 enabled 1

counters_mark
rocemp-qp-cycle rxe0 "$(fabric_gid 0)" 400 >"$TEST_TMP/cycle" &
wait_for 10 test -s "$TEST_TMP/cycle"
check 'forgets a QP on reset, and takes no note of a refused connection' \
	counters h0 'qps == 200 && d_connect_errors == 400'
check_eq 'lists more QPs than one message holds' 200 "$(act list | jq 'unique_by(.qpn) | length')"
kill $!
wait_for 5 counters h0 '!qps'

act "apply $self=50010,50011" >/dev/null
check 'a kernel user connects' nvme_connect
check_eq 'steers kernel QPs' '[[0,50010,true],[0,50010,true],[0,50011,true],[0,50011,true]]' \
	"$(act list | jq -c 'map([.pid, .port, .steered]) | sort')"
nvme_disconnect
check 'forgets kernel QPs' wait_for 5 counters h0 '!qps'

act close >/dev/null
check 'close removes the rules' counters h0 '!rules && !hook_misses'
check_eq 'documents every sysfs file' \
	"$(cd /sys/class/net/h0/rocemp && find . -type f -printf '%P\n' | sort)" \
	"$(sed -n 's|^What:.*/rocemp/||p' "$ROCEMP_ROOT"/Documentation/ABI/testing/sysfs-class-net-rocemp | sort)"

fabric_destroy
create --family 6 --vlan 7
act "apply $peer=50020,50021" >/dev/null
check 'steers over IPv6 on a VLAN' on_wire 50020 50021
check "a VLAN's QPs are not its parent's" counters h0 '!steered && !unsteered_no_rule'

connect --duration 1 --qps 2
kill -USR1 $!
check 'unloads under traffic' module_unload
check 'which goes on' wait $!

module_load
connect
check 'a device can go while it has QPs' ip link del "$dev"
kill -KILL $!
wait $! 2>/dev/null
check 'and the module after it' module_unload
