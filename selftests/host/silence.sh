#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Spines that are mute or dead, behind Linux's limit on ICMP replies.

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
	comes_to 0 finds icmp problem 'forwards but sends no ICMP.*50%' 'every switch' $B --dev near
heals s1 && drops s1 all
check "a dead spine is told from that, comes first, and is not blamed on the peer" \
	comes_to 0 prints $'^DEV[^\n]*\nnear +fabric +problem +about 50%.* icmp +ok' \
	agent doctor $B --dev near
heals s1

for node in l0 l1 s0 s1; do
	at $node sysctl -qw net.ipv4.icmp_ratemask=6168
done
check 'a rate limit passes for neither' comes_to 0 lacks 'fabric|icmp +problem' \
	prints . agent doctor $B --dev near

spawn rocemp --run-dir "$TEST_TMP/a" agent --dev near
wait_for 20 agent status >/dev/null || exit
agent path pin $B 50000 >/dev/null || exit
check 'the paths to a pinned peer with no agent are checked' comes_to 90 link_is $S1 ok
drops s1 all
check 'a spine that dies is named' comes_to 30 link_is $S1 dead
check 'and doctor shows it first' prints $'^DEV[^\n]*\n- +fabric +problem +the link to '$S1' is dead' \
	agent doctor --dev near
check 'the other is well' link_is 172.16.0.2 ok
heals s1
check 'it is ok again once it has healed' comes_to 30 link_is $S1 ok
