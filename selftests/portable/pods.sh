#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# One agent follows NICs into network namespaces that are made after it has started. It needs the
# newest kernel, whose Soft-RoCE works in any namespace.
#
#     s2.0  s2.1
#     s1.0  s1.1     Pod a takes devices 0 and 1 whole, as it would VFs.
#     0  1  2  3     Pod b gets a macvlan on each of 2 and 3. The ring is 0 2 1 3.
# shellcheck disable=SC2317 # the helpers run through check

if [[ ! -d /run/testbed ]]; then
	((!EUID)) || { echo '1..0 # SKIP the newest kernel needs root' && exit 4; }
	exec "$(dirname "$0")/../../scripts/testbed" --kernel newest --timeout 3000 -- "$0"
fi

# shellcheck source=selftests/agent_lib.sh
source "$(dirname "$0")/../agent_lib.sh"
# shellcheck source=scripts/lib/traffic.sh
source "$ROCEMP_ROOT/scripts/lib/traffic.sh"

PODS=(a a b b)
RING=(0 2 1 3)
ALL='a:net0 a:net1 b:net0 b:net1'

start()
{
	mkdir -p $AGENTS
	rocemp --run-dir $AGENTS/0 agent --dev auto "$@" &>>$AGENTS/0.log &
	AGENT_PIDS[0]=$!
	wait_for 30 agent_prints 0 '"state"' health >&2
}

# serves 'DEVICE...'
serves()
{
	[[ $(agent_run 0 get policy | awk 'NR > 1 { print $1 }' | sort | xargs) == "$1" ]]
}

# plug HOST: does a network plugin's part. Soft-RoCE ends with a move of its device, so it is made anew.
plug()
{
	local pod=${PODS[$1]} dev=net$(($1 % 2)) mac

	mac=$(<"/sys/class/net/h$1/address")
	rdma link delete "rxe$1" && ip address flush dev "h$1" || return
	if [[ $pod == a ]]; then
		ip link set "h$1" down && ip link set "h$1" netns "$pod" name $dev &&
			tc -n "$pod" qdisc replace dev $dev root tbf rate "$(fabric_rate)mbit" burst 8436 limit 256m
	else
		ip link set "h$1" address "02:00:00:02:00:0$1" &&
			ip link add link "h$1" name $dev address "$mac" netns "$pod" type macvlan
	fi || return
	ip -n "$pod" -batch - <<-EOF && ip netns exec "$pod" rdma link add "rxe$1" type rxe netdev $dev || return
		link set $dev up
		address add 10.0.$1.2/24 dev $dev
		route add default via 10.0.$1.1 table 10$1
		route add throw 10.0.$1.2 table 10$1
		rule add pref 10 iif lo from 10.0.$1.2 table 10$1
	EOF
	ln -sf "/run/netns/$pod" "$TEST_TMP/$1"
	[[ $mode == shared ]] || rdma dev set "rxe$1" netns "$pod"
}

# pod_create NAME: as on the fabric's own hosts, what one NIC sends to the other goes by the leaf.
pod_create()
{
	ip netns add "$1" &&
		ip netns exec "$1" sysctl -q net.ipv4.conf.all.{accept_local,arp_ignore}=1 &&
		ip -n "$1" -batch - <<<$'link set lo up\nrule add pref 100 table local\nrule del pref 0'
}

# shares ITERATIONS
shares()
{
	(traffic_train "${RING[*]}" --netns "$TEST_TMP" --bytes 4194304 --iterations "$1") | jq -cs 'map(.share)'
}

# reaches_line_rate FIRST: from that iteration on.
reaches_line_rate()
{
	local shares

	shares=$(shares $(($1 + 2)))
	note "$mode, $actuator: $shares"
	check "$mode: under $actuator, a job in both reaches 0.95" \
		holds ".[$(($1 - 1)):] | length == 3 and min >= 0.95" echo "$shares"
}

# begin MODE ACTUATOR
begin()
{
	mode=$1 actuator=$2
	wait_for 20 rdma system set netns "$mode" &&
		fabric_create --topology 'leaf-spine(2,2,2)' || exit
	start --actuator "$actuator"
	check "$mode: the agent serves the host's NICs" wait_for 20 serves 'h0 h1 h2 h3'
	pod_create a && pod_create b && plug 0 && plug 1 && plug 2 && plug 3 || exit
	check "$mode: and follows them into the pods" wait_for 30 serves "$ALL"
}

# The fabric has lost some of its devices to the pods, and complains of that.
end()
{
	check "$mode: the agent ends cleanly" agent_stop 0
	fabric_destroy 2>/dev/null
	((!tap_failed)) || note "$(<$AGENTS/0.log)"
	rm -rf $AGENTS
}

pods_delete()
{
	ip netns delete a && ip netns delete b
	check "$mode: it lets go of pods that are deleted" wait_for 20 eval '! ip -n s1.0 link show h0-0'
	check "$mode: and forgets their NICs and traffic" \
		lacks '[ab][:_]net' eval "ls $AGENTS/0; agent_run 0 job show; agent_run 0 health; true"
}

modprobe -a macvlan ib_uverbs && insmod "$ROCEMP_KO" || exit
begin exclusive label
agent_run 0 off >/dev/null
note "ECMP: $(shares 1)"
agent_run 0 on >/dev/null
reaches_line_rate 4
check 'one NIC can be switched off' agent_says 0 'all(.dev == "b:net1")' off --dev b:net1
check_eq 'in its own namespace' '1 0' \
	"$(ip netns exec b cat /sys/class/net/net{0,1}/rocemp/enabled | xargs)"
pods_delete
end

begin shared packet
agents_hosts_file "${RING[@]}" >"$HOSTS"
agent_run 0 job add j --hosts "$HOSTS" --pattern ring >/dev/null
check 'a job with a file is planned' wait_for 120 agent_prints 0 '"guarantee": true' job show j
reaches_line_rate 1
agent_stop 0
check "'clear' reaches into the pods" agent_says 0 \
	"map(select(.part == \"ebpf\").dev) | sort | join(\" \") == \"$ALL\"" clear
start --actuator packet
check 'a new agent finds the pods that are there' wait_for 30 serves "$ALL"
agent_run 0 job del j
pods_delete
end
