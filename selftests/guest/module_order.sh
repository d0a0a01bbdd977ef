#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: 6.12 6.1
# Holding and reordering, with real QPs. Each host sends through three bands that stand for paths,
# and rocemp-sender chooses among them.
#
#       ,- 40 ms -.
#   h0 ---  1 ms --- s1.0 -- s2.0 -- s1.1 -- h1, likewise
#       `- 15 ms -'
# shellcheck disable=SC2317 # the helpers run through check

# shellcheck source=selftests/module/lib.sh
source "$(dirname "$0")/../module/lib.sh"

RESULT=$TEST_TMP/result
NEVER_US=50000000

create_bands()
{
	local host

	for host in "$dev0" "$dev1"; do
		echo "qdisc replace dev $host root handle 1: prio"
		echo "qdisc add dev $host parent 1:1 handle 10: netem delay 40ms rate 20mbit"
		echo "qdisc add dev $host parent 1:2 handle 11: netem delay 1ms rate 20mbit"
		echo "qdisc add dev $host parent 1:3 handle 12: netem delay 15ms rate 20mbit"
		echo "qdisc add dev $host clsact"
	done | tc -batch - || exit
}

# sender DEV MODE [WAIT_US]: sets $owner
sender()
{
	rm -f "$TEST_TMP/sender"
	rocemp-sender "$1" "$2" "${3:-$NEVER_US}" >"$TEST_TMP/sender" &
	owner=$!
	wait_for 10 test -s "$TEST_TMP/sender" || exit
}

# Packets that have left h0 by its fast band, which only a move can bring them to.
moved_packets()
{
	tc -s qdisc show dev "$dev0" parent 1:2 | awk '/Sent/ { print $4 }'
}

bands_are_empty()
{
	lacks 'backlog [1-9]' tc -s qdisc show dev "$dev0"
}

# start OPTION...: a transfer from h0 to h1, in process $transfer. Its PSNs wrap.
start()
{
	counters_mark
	rocemp-load --flows <(echo "$addr0 $addr1 ${size:-512K}") --psn 0xffffe0 --message 32768 \
		--depth 16 --ack-timeout 24 --timeout 20 "$@" >"$RESULT" &
	transfer=$!
}

# ends in-order|disordered|anyhow: with every byte intact
ends()
{
	local json outcome=disordered

	wait $transfer || outcome=failed
	json=$(<"$RESULT")
	echo "$json"
	json=${json//[[:space:]]/}
	[[ $outcome != failed ]] || return
	[[ ! $json =~ \"counters\":\{(\"[a-z_]+\":0,?){4,}\} ]] || outcome=in-order
	[[ $1 == anyhow || $1 == "$outcome" ]]
}

# run ORDER DEV EXPRESSION OPTION...: a transfer, after which DEV holds nothing
run()
{
	start "${@:4}" && ends "$1" && counters "$2" "$3" && wait_for 2 counters "$2" '!held_bytes'
}

# stays EXPRESSION OPTION...: a transfer in order, none of whose moves is made
stays()
{
	local before

	before=$(moved_packets)
	run in-order "$dev0" "$1 && !d_hold_moves" "${@:2}" && (($(moved_packets) == before))
}

# releases COMMAND...: it ends a long hold, and the packets leave in order by the old band.
releases()
{
	local before

	before=$(moved_packets)
	start
	wait_for 10 counters "$dev0" 'd_hold_packets > 20 && held_bytes' && "$@" && ends in-order &&
		(($(moved_packets) == before))
}

# Packets that are charged under one limit and released under another must not burden the next.
raise_limit_and_disable()
{
	tune "$dev0" max_held_bytes 1000000000 && tune "$dev0" enabled 0
}

# unblocks COMMAND...: it ends a wait for a packet that was lost.
unblocks()
{
	tune "$dev1" reorder_timeout_us $NEVER_US
	fabric_loss_even s1.0 s2.0 8 1000
	size=256K start
	wait_for 10 counters "$dev1" 'd_reorder_packets > 20 && held_bytes' || return
	sleep 0.5
	counters "$dev1" held_bytes && fabric_heal && tc qdisc del dev "$dev0" clsact && "$@" &&
		ends disordered && tc qdisc add dev "$dev0" clsact
}

module_fabric 1
create_bands
module_load || exit

moved='d_hold_moves >= 3 && d_hold_packets > 20'
ordered='d_reorder_packets > 30 && !d_reorder_timeouts'

sender "$dev0" blind
check 'the control: a move without a hold disorders' \
	run disordered "$dev0" '!d_hold_packets' --retries 7
sender "$dev0" ack
check 'a hold until the ACK moves in order' run in-order "$dev0" "$moved" --depth 2
check 'held packets take the new path' test "$(moved_packets)" -gt 20
sender "$dev0" failover
# It comes after 7 of them. On a slow kernel, the ACK now and then comes sooner.
check 'a new move takes over the packets' run anyhow "$dev0" \
	'd_hold_packets > 5 * d_hold_moves && d_hold_packets <= 7 * d_hold_moves' --retries 7
sender "$dev0" time 150000
check 'a timed hold moves READ responses in order' run in-order "$dev0" "$moved" --op read --depth 2

sender "$dev0" ack 5000
check 'a hold that times out keeps its path' stays d_hold_timeouts
sender "$dev0" time
tune "$dev0" hold_timeout_us 5000
check 'hold_timeout_us ends a longer wait' stays d_hold_timeouts
tune "$dev0" hold_timeout_us 60000000
tune "$dev0" max_held_bytes 1500000
check 'disabling the device releases' releases raise_limit_and_disable
tune "$dev0" enabled 1
tune "$dev0" max_held_bytes 50000
check 'a hold that overflows keeps its path' stays 'd_hold_overflows && d_hold_packets'
tune "$dev0" max_held_bytes 10000000
check 'taking the hold device down releases' releases ip link set rocemp0 down
ip link set rocemp0 up
check "the owner's death releases" releases kill -KILL "$owner"
check 'and refuses later holds' stays 'd_hold_cancels && !d_hold_packets'
sender "$dev0" bad
check 'a bad request is refused' stays d_hold_malformed

sender "$dev0" ack
fabric_blackhole s1.1 s2.0
start --ack-timeout 16 --retries 7
check 'a retransmission ends a hold' \
	wait_for 10 counters "$dev0" 'd_hold_retransmits && !d_hold_moves'
fabric_heal
check 'and the QP recovers' ends disordered
wait_for 10 bands_are_empty

sender "$dev0" time
check 'unloading releases' releases module_unload
start
check 'BPF loses nothing to a module that has gone' ends in-order
module_load
start --ready "$TEST_TMP/ready" --pause
wait_for 10 test -s "$TEST_TMP/ready"
module_unload && module_load && sender "$dev0" ack
kill -USR1 $transfer
check 'a QP older than the module works' ends in-order
check 'and is not held' counters "$dev0" 'hold_unknown_qp && !hold_packets'

sender "$dev0" spray
sender "$dev1" spray
size=128K check 'the control: spraying disorders' run disordered "$dev1" '!d_reorder_packets'
tune "$dev0" reorder 1
tune "$dev1" reorder 1
check 'sprayed WRITEs arrive in order' run in-order "$dev1" "$ordered" --qps 2
check 'sprayed SENDs arrive in order' run in-order "$dev1" "$ordered" --op send
check 'sprayed READ responses arrive in order' \
	run in-order "$dev1" "$ordered" --op read --message 30000
check 'and so do the READ requests' counters "$dev0" 'd_reorder_packets && !d_reorder_timeouts'

fabric_loss_even s1.0 s2.0 15 1000
check 'WRITEs survive loss' run disordered "$dev1" d_reorder_timeouts --ack-timeout 18 --retries 7
check 'READs survive loss' \
	run anyhow "$dev1" d_reorder_timeouts --ack-timeout 18 --retries 7 --op read
fabric_heal
tune "$dev1" max_held_bytes 30000
size=128K check 'an overflow delivers everything' run disordered "$dev1" d_reorder_overflows
tune "$dev1" max_held_bytes 10000000
check 'turning reorder off delivers' unblocks tune "$dev1" reorder 0
tune "$dev1" reorder 1
check 'unloading delivers' unblocks module_unload

# Only a VLAN can be deleted under rxe's QPs.
[[ $dev0 != h0 ]] || exit 0
module_load
sender "$dev0" time
start
check 'packets are held' wait_for 10 counters "$dev0" 'held_bytes && hold_packets > 20'
check 'and their device can go' ip link del "$dev0"
kill -KILL $transfer
wait $transfer 2>/dev/null
check 'and the module after it' module_unload
