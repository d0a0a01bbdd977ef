#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# What tracing alone makes of peers and spines that do not answer. B runs no agent.

# shellcheck source=selftests/doctor/lib.sh
source "$(dirname "$0")/../doctor/lib.sh"

# The address from which spine 1 answers host A.
S1=172.16.10.2

# drops SPINE own|all: what the spine sends itself, or that and what it forwards.
drops()
{
	local match=()

	[[ $2 == all ]] || match=(iif lo)
	at "$1" ip rule add pref 10 "${match[@]}" blackhole
}

heals()
{
	at "$1" ip rule del pref 10
}

# link_is ADDRESS STATE [DETAIL]
link_is()
{
	prints " $1 +[0-9-]+ +$2 +[0-9]+ +${3:-}" agent link show
}

# first_finding REGEX [PEER]
first_finding()
{
	prints $'^DEV[^\n]*\n[^ ]+ +fabric +problem +'"$1" agent doctor "${@:2}" --dev near
}

# comes_to SECONDS COMMAND...
comes_to()
{
	local start=$SECONDS

	wait_for "$@" && note "after $((SECONDS - start)) s" >&3
}

exec 3>&1
small_fabric || skip_all 'the kernel cannot route over several paths'
# Switches hash a host's ICMP errors onto one path. Here that is through spine 1, whatever the seed.
at l1 ip rule add iif host ipproto icmp table 9 &&
	at l1 ip route add 10.0.0.0/24 via 172.16.11.2 table 9 || exit

drops s1 own
check 'doctor finds a spine that forwards and sends no ICMP' \
	finds icmp problem 'forwards but sends no ICMP.*50%' 'every switch' $B --dev near
heals s1

spawn rocemp --run-dir "$TEST_TMP/a" agent --dev near
wait_for 20 agent status >/dev/null || exit
at l0 ip route add blackhole 10.0.9.0/24
for host in {1..20}; do
	spawn eval "agent path show 10.0.9.$host 2>/dev/null; touch $TEST_TMP/given-up"
done
wait_for 20 prints 'trace_probes=([2-9][0-9]|[0-9]{3})' agent status >/dev/null
check 'a peer is traced' prints $S1 agent path show $B
check 'before any of the silent ones ahead of it is given up' test ! -e "$TEST_TMP/given-up"

for node in l0 l1 s0 s1; do
	at $node sysctl -qw net.ipv4.icmp_ratemask=6168
done
agent path pin $B 50000 >/dev/null || exit
check 'the paths to a pinned peer with no agent are checked' comes_to 60 link_is $S1 ok
drops s1 all
check 'a spine that dies is named' comes_to 60 link_is $S1 dead
check 'and doctor shows it first' first_finding "the link to $S1 is dead"
check 'the other is well' link_is 172.16.0.2 ok
heals s1
check 'it is ok again once it has healed' comes_to 60 link_is $S1 ok
check 'a rate limit passes for no fault' lacks 'fabric|icmp +problem' \
	prints . agent doctor $B --dev near

for node in l0 l1 s0 s1; do
	at $node sysctl -qw net.ipv4.icmp_ratemask=0
done
at b ip address add 10.0.1.3/24 dev eth0
agent path unpin $B >/dev/null && drops s1 all && agent path pin 10.0.1.3 50000 >/dev/null || exit
check "a spine that is dead beforehand is not blamed on the peer" \
	first_finding '.*about 50% of source ports.* icmp +ok' 10.0.1.3
check 'the agent shows it too' comes_to 60 prints 'dead .*about 50% of source' agent link show
heals s1
check 'its path is found once it has healed' comes_to 90 prints "10.0.1.3 [^"$'\n'"]* $S1 " \
	agent path show
check 'and the row is gone' lacks 'of source ports' agent link show
