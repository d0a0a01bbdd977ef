#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: 6.12 6.1
# With the module: moves of a flow that has no gaps, their faults, failover and spraying.

# shellcheck source=selftests/packet/guest.sh
source "$(dirname "$0")/../packet/guest.sh"

module_load()
{
	insmod "$ROCEMP_KO" && wait_for 10 actuator_has h0 state can_hold &&
		wait_for 10 actuator_has h1 state can_reorder
} >&2

move_begin()
{
	actuator_do h0 events
	actuator_do h0 move "$H1" "$QP1" "$@"
}

# move_ends moved|abandoned PORT
move_ends()
{
	wait_for 20 actuator_has h0 events \
		"event_$1 && cause_asked && port == $2"
}

moves_to_and_fro()
{
	local port

	for port in "$FAST" "$SLOW" "$FAST" "$SLOW"; do
		move_begin "$port" && move_ends moved "$port" || return
	done
	in_order
}

holding()
{
	(($(</sys/class/net/h0/rocemp/counters/held_bytes) > 0))
}

# Whether the flow goes on along the slow way alone, with nothing out of order.
stays()
{
	splits 100 100 carries s2.0 && in_order && (($(fabric_bytes s1.0 s2.1) - fast_bytes < 1024))
}

reorders_late()
{
	local load

	rocemp-load --flows <(echo "$H0 $H1 96K") --qps 8 --ready "$TEST_TMP/late" --pause \
		>"$TEST_TMP/load" &
	load=$!
	wait_for 60 test -s "$TEST_TMP/late" && actuator h1 reorder "$H0" 1 && kill -USR1 $load &&
		wait $load && loaded "$CLEAN"
}

# Whether every byte arrives, though some had to be sent again.
transfer_with_loss()
{
	local before

	before=$(fabric_bytes s1.0 's2.*')
	rocemp-load --flows <(echo "$H0 $H1 512K") --depth 1 --ack-timeout 18 --retries 7 "$@" &&
		(($(fabric_bytes s1.0 's2.*') - before > 540000))
}

# The first packet to overtake another has the port that the QP had before.
sprays_begin_and_end()
{
	local turn

	for turn in 1 2 3; do
		actuator_do h0 spread "$H1=$FAST,$SLOW,$FAST,$FAST" spray 40000 && carries s2.0 &&
			actuator_do h0 spread "$H1=" stay 0 && sleep $((turn < 3 ? 1 : 4)) || return
	done
	stream_stop "$CLEAN"
}

# Every other packet is lost at first, so the stream has a gap among its first four.
early_loss_passes()
{
	local waited load

	waited=$(</sys/class/net/h1/rocemp/counters/reorder_packets)
	fabric_loss_even s2.1 s1.1 2 1000
	rocemp-load --flows <(echo "$H0 $H1 32K") --ack-timeout 18 --retries 7 >"$TEST_TMP/load" &
	load=$!
	sleep 0.5 && fabric_heal
	wait $load && loaded 'out_of_seq_request > 0' &&
		(($(</sys/class/net/h1/rocemp/counters/reorder_packets) == waited))
}

# has_label PRIORITY: whether that filter has counted a packet.
has_label()
{
	[[ $(tc -s filter show dev h0 egress prio "$1") =~ Sent\ [1-9] ]]
}

two_paths --family 4
defer rmmod rocemp
actuator_start packet h0 h1
check_fails 'without the module, no peer may spray' 'modprobe rocemp' actuator h1 reorder "$H0" 1
check 'the module is noticed when it loads' module_load

actuator_do h0 apply "$H1=$SLOW"
stream_start --psn 0xffff00
check "a flow has its QP's record" flow_is "qpn == $QP0 && pid == $stream"
ip link del rocemp0
check "the module's interface comes back if it is deleted" wait_for 10 test -e /sys/class/net/rocemp0
check 'it moves to and fro, in order' moves_to_and_fro
check 'by being held' actuator_has h0 counters 'held > 0 && hold_moves == 4'
actuator_do h0 apply "$H1=$FAST"
check 'a new rule moves it too' wait_for 10 actuator_has h0 events \
	"cause_rule && from == $SLOW && to == $FAST"
check 'in order' in_order

# The whole window now queues on the slow way, so a hold lasts long enough to be interrupted.
move_begin "$SLOW" && move_ends moved "$SLOW" >&2
slow_way 1600kbit
fast_bytes=$(fabric_bytes s1.0 s2.1)
wait_for 10 flow_is 'rtt_ns > 1200000000' >&2

actuator_do h0 tune hold_timeout_us 20000
move_begin "$FAST"
check 'a hold that times out is abandoned' move_ends abandoned "$SLOW"
check 'and its packets take the old path, in order' stays
actuator_do h0 tune hold_timeout_us 4000000

actuator_do h0 tune max_held_bytes 20000
move_begin "$FAST"
check 'so is one that runs out of memory' move_ends abandoned "$SLOW"
check 'and its packets take the old path, in order' stays
check 'the counters say why' actuator_has h0 counters 'hold_timeouts > 0 && hold_overflows > 0'
actuator_do h0 tune max_held_bytes 67108864

move_begin "$FAST"
wait_for 10 holding || exit
actuator_kill h0
check 'when the actuator dies, held packets take the old path, in order' stays
actuator_start packet h0

move_begin "$FAST"
wait_for 10 holding || exit
rmmod rocemp
check 'and when the module unloads' stays
check 'the flow has come to no harm' stream_stop
slow_way 1gbit
module_load || exit

actuator_do h0 tune drain_time_us 300000
actuator_do h0 apply "$H1=$SLOW"
stream_start --op read
check 'READ responses move to and fro' moves_to_and_fro
actuator_do h0 apply "$H1=$FAST"
carries s2.0 || exit
check 'a new rule does not make them seem to be moving, which would keep a policy from moving them' \
	flow_is "port == $SLOW && !moving"
check 'in order' stream_stop
actuator_do h0 apply "$H1=$SLOW"

actuator_do h0 spread "$H1=$SLOW,$FAST" spray 40000
check 'QPs that connect before the peer reorders are in order from their first packet' reorders_late
actuator_do h0 spread "$H1=$SLOW,$FAST,$FAST,$FAST" spray 40000
for op in write read; do
	check "sprayed ${op}s share the ways by weight, and arrive in order, across PSN wrap" \
		splits 22 32 transfer --op $op --psn 0xffffe0
done
fabric_loss_even s2.1 s1.1 16 1000
for op in write read; do
	check "sprayed ${op}s survive loss" transfer_with_loss --op $op
done
fabric_heal
actuator_do h0 spread "$H1=" stay 0
actuator_do h0 apply "$H1=$FAST"
check 'a new QP that is not sprayed waits for no lost packet' early_loss_passes
stream_start
check 'sprays begin and end on a settled QP, in order' sprays_begin_and_end
actuator_do h0 apply "$H1=$SLOW"
actuator_do h0 spread "$H1=$SLOW,$FAST,$FAST,$FAST" spray 40000
actuator_do h1 reorder "$H0" 0
transfer --op write >/dev/null
check 'they would not, were the order not restored' loaded 'out_of_seq_request > 0'
actuator_do h0 spread "$H1=" stay 0

# rxe sends again after 1.07 s.
stream_start --ack-timeout 18 --retries 7
fabric_blackhole s2.0 s1.1
check 'a dead path shows as a wait for an ACK' wait_for 5 flow_is 'waiting_ns > 300000000'
move_begin "$FAST" dead
check 'and is left at once' carries s2.1
fabric_heal

actuator_do h1 move "$H0" "$QP0" "$(port_via 1 0 s2.0)"
fabric_blackhole s2.0 s1.0
check 'a dead path for ACKs shows as duplicate requests' wait_for 10 acks_are 'duplicates > 0'
actuator_do h1 move "$H0" "$QP0" "$(port_via 1 0 s2.1)"
check 'and they leave it too' wait_for 10 flow_is 'waiting_ns < 100000000 && retransmissions > 0'
fabric_loss_even s2.1 s1.1 20 1000
check 'loss shows as NAKs' wait_for 20 flow_is 'naks > 0'
fabric_heal
check 'the QP survives all that' stream_stop 'completer_retry_err > 0'
actuator_stop h0 h1
fabric_destroy

# Label 0x40001 gives port 0xc011, for which rocemp would write label 0x11. rxe itself sends label 0.
two_paths --family 6
actuator_start packet h0
actuator_do h0 apply "$H1=$SLOW"
stream_start --label $((0x40001))
tc filter add dev h0 egress prio 5000 protocol ipv6 u32 match u32 0x11 0xfffff at 0 action pass
tc filter add dev h0 egress prio 5001 protocol ipv6 u32 match u32 0 0xfffff at 0 match ip6 dport 4791 0xffff action pass
held=$(</sys/class/net/h0/rocemp/counters/hold_moves)
actuator_do h0 apply
check "an IPv6 flow returns to its QP's port by being held" \
	wait_for 10 actuator_has h0 counters "hold_moves == $held + 1"
check "with its QP's label" wait_for 10 has_label 5001
check_eq 'and no other' 'Sent 0' "$(tc -s filter show dev h0 egress prio 5000 | grep -o 'Sent [0-9]*')"
check 'in order' stream_stop
actuator_stop h0
