#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Whom the reflector answers, with what and how often, wherever it is attached.

# shellcheck source=selftests/packet/lib.sh
source "$(dirname "$0")/../packet/lib.sh"

SELF=192.0.2.1 FRIEND=198.51.100.1 STRANGER=192.0.2.9 QP_PEER=192.0.2.2
SELF6=2001:db8::1 FRIEND6=2001:db8:1::1

agent()
{
	rocemp --run-dir "$TEST_TMP/run" "$@"
}

# start DEVICE
start()
{
	spawn rocemp --run-dir "$TEST_TMP/run" agent --dev "$1" --allow 198.51.100.0/24 \
		--allow 2001:db8:1::/48
	pid=$!
	wait_for 20 agent status >/dev/null || exit
}

stop()
{
	kill "$pid" && wait "$pid"
}

# is CONDITION COMMAND...: the JSON that the command prints meets the condition.
is()
{
	"${@:2}" | tee /dev/stderr | jq -en "input | $1"
}

ask()
{
	"${PYTHON[@]}" "$ROCEMP_ROOT/selftests/probe/ask.py" "$@"
}

# replies CONDITION FROM TO [PROBE...]
replies()
{
	is "$1" ask "${@:2}"
}

status_is()
{
	is ".devices[0] | $1" agent -j status
}

# answers FROM TO
answers()
{
	wait_for 30 replies ". == [{to: \"$1\", port: 14792, type: 3, seq: 64, seen: 1, tclass: 106,
				    growth: 0, sound: true}]" "$@"
}

# ignores COUNTER FROM PROBE
ignores()
{
	local before

	before=$(agent -j status | jq ".devices[0].counters.$1") &&
		replies '. == []' "$2" $SELF "$3" && status_is ".counters.$1 == $before + 1"
}

# manual NAME: runs the manual's commands that follow the comment "# NAME".
manual()
{
	sed -n "/^    # $1\$/,/^\$/{s/eth0/near/g;p}" "$ROCEMP_ROOT/Documentation/internals/probing.md" |
		(cd "$ROCEMP_ROOT" && bash -e)
}

ip link set near address 02:00:00:00:00:02
sysctl -qw net.ipv6.conf.near.disable_ipv6=0
ip address add $SELF/24 dev near
ip address add $SELF6/64 dev near nodad

check_fails 'a bad prefix is refused' 'not a prefix; write it as' \
	agent agent --dev near --allow 10.1/16

start near
check 'a probe from an allowed prefix comes back, no longer than it went' answers $FRIEND $SELF
check 'over IPv6 too' answers $FRIEND6 $SELF6
check 'from XDP' status_is '.reflector == "generic XDP"'
check 'a large probe draws no reply, and a later reply reports it' \
	replies 'map([.seq, .seen]) == [[131, 10]]' $FRIEND $SELF \
	type=2,seq=129,size=8000 seq=131,ask=128
check 'a stranger is ignored' ignores reflect_not_allowed $STRANGER count=1
check 'so is a reply' ignores reflect_not_probe $FRIEND type=3
check 'another version' ignores reflect_other_version $FRIEND version=2
check 'a wrong length' ignores reflect_malformed $FRIEND size=33
check 'a probe that is cut short' replies '. == []' $FRIEND $SELF size=31
check 'and one for another host' replies '. == []' $FRIEND 192.0.2.77

ask $STRANGER $SELF port=14792,type=3 port=14792,type=3,size=9 port=14792 >/dev/null
check 'replies that are unasked for or malformed are counted' wait_for 30 status_is \
	'.counters | .probe_replies_stale == 1 and .probe_replies_malformed == 2 and
	 .probe_replies == 0'

wire_start
wire out $QP_PEER 10 only 0 >/dev/null
check "a QP's peer is answered" answers $QP_PEER $SELF

check_fails 'a tunable has limits' 'probe_max_rate.*10000' agent set probe_max_rate 0
agent set probe_max_rate 1 >/dev/null
# The agent applies that before it takes another request. One flood leaves no time to earn replies.
agent status >/dev/null
flood=$(ask 198.51.100.2 $SELF count=100 count=100,senders=100)
check 'one sender gets a burst of replies and no more' \
	is 'map(select(.to == "198.51.100.2")) | length | . >= 32 and . < 48' echo "$flood"
check 'and so do all together' is 'length | . >= 48 and . < 80' echo "$flood"
check 'both are counted' status_is \
	'.counters | .reflect_over_sender_rate > 50 and .reflect_over_rate > 50'
check 'the agent ends cleanly' stop
check 'and then nothing answers' replies '. == []' $FRIEND $SELF

for hook in XDP tc; do
	check "the manual's commands load it at $hook" manual "Load at $hook"
	check 'alone, it answers nobody' replies '. == []' $FRIEND $SELF
	start near
	check 'with an agent, it does' answers $FRIEND $SELF
	stop
	check "it stays, for the manual's commands to remove" manual "Remove from $hook"
done

# No driver at hand refuses XDP for its MTU alone. A macvlan refuses it at any.
ip address flush dev near
ip link set near address 02:00:00:00:00:03
ip link add jumbo link near address 02:00:00:00:00:02 mtu 9000 up type macvlan
ip address add $SELF/24 dev jumbo
start jumbo
check 'where XDP will not attach at MTU 9000, tc answers' answers $FRIEND $SELF
check 'and the status says why' status_is '.reflector | test("^tc ingress: .*native XDP")'
stop
