# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# A small fabric of namespaces, with no RDMA. The test itself is host A.
#
#	                 / s0 \
#	A [near] ---- l0        l1 ---- [eth0] B
#	                 \ s1 /

# shellcheck source=selftests/packet/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../packet/lib.sh"

A=10.0.0.2 B=10.0.1.2

# at NODE COMMAND...
at()
{
	nsenter "--net=/run/netns/$1" "${@:2}"
}

# Spine S and leaf L share the subnet 172.16.SL.0/24.
small_fabric()
{
	local node leaf spine net

	mount -t tmpfs run /run && own_sysfs || return
	sysctl -qw net.ipv4.conf.{all,near}.rp_filter=0
	for node in l0 l1 s0 s1 b; do
		ip netns add $node || return
		at $node sysctl -qw net.ipv4.{ip_forward=1,icmp_ratemask=0,conf.{all,default}.rp_filter=0} \
			net.ipv4.{icmp_errors_use_inbound_ifaddr=1,fib_multipath_hash_{policy=3,fields=55}} ||
			return
		# Before Linux 6.11 the seed is random, and one in 16,000 hides a spine from a trace.
		at $node sysctl -qew net.ipv4.fib_multipath_hash_seed=1
	done
	ip link set far netns l0 name host
	ip link add eth0 netns b up type veth peer name host netns l1
	ip address add $A/24 dev near
	at b ip address add $B/24 dev eth0
	for leaf in 0 1; do
		at l$leaf ip -batch - <<<"link set host up"$'\n'"address add 10.0.$leaf.1/24 dev host"
		for spine in 0 1; do
			net=172.16.$((10 * spine + leaf))
			ip link add s$spine netns l$leaf up type veth peer name l$leaf netns s$spine
			at l$leaf ip address add $net.1/24 dev s$spine
			at s$spine ip -batch - <<-END
				link set l$leaf up
				address add $net.2/24 dev l$leaf
				route add 10.0.$leaf.0/24 via $net.1
			END
		done
		at l$leaf ip route add default nexthop via 172.16.$leaf.2 nexthop via 172.16.1$leaf.2 ||
			return
	done
	ip route add default via 10.0.0.1 && at b ip route add default via 10.0.1.1
}

agent()
{
	rocemp --run-dir "$TEST_TMP/a" "$@"
}

agent_b()
{
	rocemp --run-dir "$TEST_TMP/b" "$@"
}

# A's is $pid.
start_agents()
{
	spawn nsenter --net=/run/netns/b rocemp --run-dir "$TEST_TMP/b" agent --dev eth0
	spawn rocemp --run-dir "$TEST_TMP/a" agent --dev near
	# shellcheck disable=SC2034 # for the tests
	pid=$!
	wait_for 20 agent status >/dev/null && wait_for 20 agent_b status >/dev/null
}

# add_job AGENT
add_job()
{
	"$1" job add j --hosts <(printf '%s\n' $A $B) --pattern ring
}

# prints REGEX COMMAND...: whatever its status.
prints()
{
	local text

	text=$("${@:2}" 2>&1)
	echo "$text"
	[[ $text =~ $1 ]]
}

# finds CHECK STATE FINDING FIX [ARGUMENT...]: the last two are regular expressions.
finds()
{
	agent -j doctor "${@:5}" | tee /dev/stderr | jq -en --arg check "$1" --arg state "$2" \
		--arg finding "$3" --arg fix "$4" 'input |
		all((.state == "ok") == (.fix == null)) and
		any(.check == $check and .state == $state and (.finding | test($finding)) and
		    (.fix // "" | test($fix)))'
}
