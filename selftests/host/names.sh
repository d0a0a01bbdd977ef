#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Switches' names from a file and from the resolver, as each command shows them.

# shellcheck source=selftests/doctor/lib.sh
source "$(dirname "$0")/../doctor/lib.sh"
# shellcheck source=scripts/lib/unpack.sh
source "$ROCEMP_ROOT/scripts/lib/unpack.sh"

METRICS=$TEST_TMP/rocemp.prom
ODD='<b>"\&'

# start [AGENT-OPTION...]: A's agent, with a pin that keeps its paths probed.
start()
{
	spawn rocemp --run-dir "$TEST_TMP/a" agent --dev near "$@"
	pid=$!
	wait_for 20 agent status >/dev/null && agent path pin $B 50000 >/dev/null || exit
}

# A name server that takes questions, and answers none.
mute_server()
{
	exec "${PYTHON[@]}" -S -c '
import socket, sys
server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
while server.recv(512):
    open(sys.argv[1], "w")' "$TEST_TMP/asked"
}

metrics_are_sound()
{
	wait_for 20 grep -F 'switch="<b>\"\\&",port="p&1"' "$METRICS" && promtool check metrics <"$METRICS"
}

small_fabric || skip_all 'the kernel cannot route over several paths'
ip link set lo up
spawn nsenter --net=/run/netns/b rocemp --run-dir "$TEST_TMP/b" agent --dev eth0 --allow $A/32
wait_for 20 agent_b status >/dev/null || exit

etc nsswitch.conf 'hosts: dns' && etc resolv.conf 'nameserver 127.0.0.1' 'options timeout:30' || exit
spawn mute_server
start
check 'beside a mute resolver, a peer is traced' prints ' 172.16.10.2 ' agent path show $B
check 'the resolver is asked' wait_for 20 test -e "$TEST_TMP/asked"
check 'paths are probed meanwhile' wait_for 20 prints '2 of 2 paths' agent status
kill $pid
check 'and the agent ends without waiting for it' timeout 10 tail --pid $pid -s 0.1 -f /dev/null

etc nsswitch.conf 'hosts: files' &&
	etc hosts '172.16.10.2 swp1.spine1.example' '172.16.11.2 swp2.spine1.example' '172.16.0.2 wrong' || exit
printf '%s\n' "172.16.0.2,$ODD,p&1" '10.0.0.1,leaf0' >"$TEST_TMP/switches"
start --switch-names "$TEST_TMP/switches" --metrics-file "$METRICS"
check 'the resolver names a switch and its port' \
	wait_for 20 prints $'\nleaf0 +spine1.example:swp1 +10.0.0.1 +172.16.10.2 [^\n]* ok ' agent link show
check 'the file goes before it' grep -F "leaf0 $ODD:p&1 " <(agent path show)
check 'a name stays text in DOT' grep -F '[label="<b>\"\\&amp;"]' <(agent topo --learned --dot)
check 'and in the metrics' metrics_are_sound
check_fails 'a list takes only a device that is served' 'does not serve' agent link show --dev far

spawn eval "exec rocemp --run-dir $TEST_TMP/a monitor >$TEST_TMP/events"
add_job agent_b >/dev/null && add_job agent >/dev/null || exit
agent fabric show --html "$TEST_TMP/page.html" >/dev/null
check 'and on a page' grep -F '<span>&#60;b&#62;&#34;\&#38;</span>' "$TEST_TMP/page.html"
check 'which has no tag of its making' lacks '<b>' cat "$TEST_TMP/page.html"
check_fails 'a page needs a place' 'cannot write' agent fabric show --html /nowhere/page.html
check_fails 'a leaf is not drained' "no path to a peer: $A $B" agent link drain leaf0
check_fails 'nor is what no path crosses' 'no traced path crosses' agent link drain $'spine\033'
check_fails 'nor undrained' "no host has a drain of 'spine1'" agent link undrain spine1
check 'a name from DNS needs no domain' prints '^spine1 is drained on 2 NICs' agent link drain spine1
check 'an event names its link' \
	wait_for 60 grep -q 'near: the link to spine1.example:swp1 from leaf0 is drained' "$TEST_TMP/events"
check 'which then comes first' prints $'^FROM[^\n]*\n[^\n]* drained ' agent link show --dev near
check 'as does its path' prints $'^DEV[^\n]*\n[^\n]*spine1[^\n]* drained\n' agent path show
check 'the other host shows the drain' prints 'spine1 is drained' agent_b health
check 'as the fabric does' prints $'\ndrained +- +spine1.example +0 +j ' agent fabric show
check 'either host lifts it' agent_b link undrain SPINE1
check 'for both' wait_for 20 lacks drained prints . agent health

devs=()
for n in {1..8}; do
	ip link add "nic$n" up type veth && ip address add "10.$n.0.2/24" dev "nic$n" && devs+=(--dev "nic$n")
done
spawn rocemp --run-dir "$TEST_TMP/many" agent "${devs[@]}"
wait_for 60 rocemp --run-dir "$TEST_TMP/many" status &&
	rocemp --run-dir "$TEST_TMP/many" status | tee "$TEST_TMP/status" >&2
check_eq 'the status of eight NICs has a line for each, and fits a screen' '8 1' \
	"$(grep -c '^nic' "$TEST_TMP/status") $(($(wc -l <"$TEST_TMP/status") < 24))"

echo '10.0.0.1' >"$TEST_TMP/switches"
check_fails 'a bad file is refused' 'switches:1: write ADDRESS SWITCH' \
	rocemp --run-dir "$TEST_TMP/c" agent --dev near --switch-names "$TEST_TMP/switches"
