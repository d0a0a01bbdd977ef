#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Whom reordering touches, and what stays in force after its agent, 'off' and 'clear'.
# The fabric is drawn in packet/guest.sh.
# shellcheck disable=SC2317 # the helpers run through check

# shellcheck source=selftests/packet/guest.sh
source "$ROCEMP_ROOT/selftests/packet/guest.sh"
# shellcheck source=selftests/module/lib.sh
source "$(dirname "$0")/../module/lib.sh"
# shellcheck source=scripts/lib/agents.sh
source "$ROCEMP_ROOT/scripts/lib/agents.sh"

# lossy EXPRESSION: a transfer that has to go back, after which h1's counters are as given.
lossy()
{
	counters_mark
	rocemp-load --flows <(echo "$H0 $H1 1M") --ack-timeout 18 --retries 7 >"$TEST_TMP/load" &&
		loaded 'out_of_seq_request > 3' && counters h1 "$1"
}

still_reorders()
{
	counters_mark
	wait_for 10 counters h1 'd_reorder_packets > 50 && !reorder_lease_ms'
}

# Sprays a QP that is on the fast way. Each time that it goes back, the spray pauses for 2 s.
spray_begins()
{
	stream_start --op write && carries s2.1 || return
	actuator_do h0 spread "$H1=$SLOW,$FAST" spray 40000
	sleep 5
	carries s2.0 && stream_stop 'out_of_seq_request <= 1'
}

# programs DEV
programs()
{
	tc filter show dev "$1" egress && tc filter show dev "$1" ingress &&
		ip link show "$1" | sed -n '/prog.xdp/p'
}

# enabled: what the agent on h0 says of its off switch.
enabled()
{
	agent_run 0 get enabled | awk 'NR == 2 { print $3 }'
}

restart()
{
	agent_stop 0 "${2:-TERM}" 2>/dev/null
	agent_start 0 --actuator "$1" --policy static
}

two_paths --family 4
module_load || exit
actuator_start packet h0 h1
actuator_do h0 apply "$H1=$FAST"
actuator_do h1 reorder "$H0" 1

fabric_loss_even s2.1 s1.1 30 1000
check 'an unsprayed QP that loses packets does not wait for them' \
	lossy 'reorder_lease_ms && !d_reorder_packets'
tune h1 reorder 1
check 'the control: with the sysfs switch it does' lossy 'd_reorder_timeouts > 3'
tune h1 reorder 0
fabric_heal

actuator_do h1 reorder "$H0" 1
check 'a spray that begins on a live QP costs one gap at most, and then goes on' spray_begins
sleep 50
check 'a running actuator renews its lease' counters h1 'reorder_lease_ms > 30000'
actuator_kill h1
sleep 40
stream_start --op write
check "a dead one's lease runs out" wait_for 10 counters h1 '!reorder_lease_ms'
check 'a spray that is under way is still served' still_reorders
check 'and comes to no harm' stream_stop
counters_mark
transfer --op write >/dev/null
check 'a new one is not' loaded 'out_of_seq_request > 0'
actuator_stop h0

rocemp-actuator packet h1 "reorder $H0 1" >/dev/null
check 'the control: a lease outlives its actuator' counters h1 reorder_lease_ms
rocemp off --dev h1 >/dev/null
check "'off' ends it" counters h1 '!reorder_lease_ms'
rocemp on >/dev/null

agent_start 0 --actuator label --policy static
agent_run 0 path pin "$H1" "$FAST" >/dev/null
check 'the control: a pin is a rule in the module' counters h0 'rules == 1'
tune h0 reorder 1
restart packet
check "the packet actuator removes the label actuator's rules" counters h0 '!rules'
check_eq 'and reordering that has no lease' 0 "$(</sys/class/net/h0/rocemp/reorder)"
check 'the control: it has a program' grep rocemp_egress <(programs h0)
restart label KILL
check_silent "the label actuator removes the packet actuator's program" tc filter show dev h0 egress

agent_stop 0
agent_run 0 off >/dev/null
module_unload && module_load
agent_start 0 --actuator label --policy static
check_eq "'off' survives a reload of the module with no agent" 0 "$(enabled)"
restart verbs
check_eq 'and a change of actuator' 0 "$(enabled)"
agent_stop 0
printf '[tunables]\nenabled = 1\n' >"$TEST_TMP/conf"
agent_start 0 --actuator verbs --config "$TEST_TMP/conf"
check_eq 'and a configuration file' 0 "$(enabled)"
agent_run 0 on --dev h0 >/dev/null
restart verbs
check_eq "'on' for one device survives a restart" 1 "$(enabled)"
agent_run 0 set enabled 0 >/dev/null
restart verbs
check_eq "so does 'set enabled 0'" 0 "$(enabled)"
agent_run 0 on >/dev/null

restart label
check_fails "'clear' refuses beside an agent" 'agent is running' agent_run 0 clear
agent_stop 0 KILL 2>/dev/null
rocemp-actuator packet h1 "reorder $H0 1" >/dev/null
check_eq "'clear' names what it removes" 'h0 rules h0 reflector h1 reordering h1 ebpf' \
	"$(agent_run 0 clear | tail -n +2 | xargs)"
check 'no rule is left' counters h0 '!rules'
check 'nor reordering' counters h1 '!reorder_lease_ms'
check_silent 'nor the reflector' programs h0
check_silent "nor the packet actuator's programs" programs h1

rocemp-genl-try h0 "$H1"
sh "$ROCEMP_ROOT/debian/rocemp.prerm" upgrade
sh "$ROCEMP_ROOT/debian/rocemp-dkms.prerm" upgrade
check 'an upgrade of the packages leaves the rules' counters h0 'rules == 1'
sh "$ROCEMP_ROOT/debian/rocemp.prerm" remove >/dev/null
check 'removing rocemp removes even those without a lease' counters h0 '!rules'
sh "$ROCEMP_ROOT/debian/rocemp-dkms.prerm" remove
check 'removing rocemp-dkms unloads the module' test ! -d /sys/module/rocemp
