#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Hosts with separate NICs, on planes that never meet: plans, advice, and devices that change.
#
#        s2.0             s2.1
#     s1.0   s1.1      s1.2   s1.3
#     h0 h1  h2 h3     h4 h5  h6        host N has hN and hN+4, but host 3 has only h3

# shellcheck source=selftests/agent_lib.sh
source "$(dirname "$0")/../agent_lib.sh"
# shellcheck source=scripts/lib/rails.sh
source "$ROCEMP_ROOT/scripts/lib/rails.sh"

# advises HOST DEVICES
advises()
{
	local NCCL_IB_HCA UCX_NET_DEVICES settings

	settings=$(agent_run "$1" rail env) && eval "$settings" || return
	echo "$settings"
	[[ $NCCL_IB_HCA == "=$2" && $UCX_NET_DEVICES == "$2" ]]
}

# rail_is FILTER: of host 0's second rail.
rail_is()
{
	wait_for 60 agent_says 0 ".[1] | $1" rail show
}

# h4_restore: what taking it down has removed.
h4_restore()
{
	ip link set h4 up && ip route replace default via 10.0.4.1 dev h4 onlink table 1004
}

rails_create 'leaf-spine(4,2,1)+rails(2,planes)+missing(h7)' --icmp-limit off
rails_start --actuator label
rails_hosts_file 0 2 1 3 >"$HOSTS"
check 'a job is planned on both planes' agents_run job add j --hosts "$HOSTS" --pattern ring
check 'the host that lacks a rail is named' agent_says 3 \
	".[0] | .flows == 6 and .guarantee and any(.notes[]; test(\"lack rail 1.*$(fabric_addr 3)\"))" job show
check 'each rail reaches its peers' agent_says 0 \
	'map([.rail, .rdma_dev, .state, .peers, .reached]) == [[0, "rxe0", "ok", 2, 2], [1, "rxe4", "ok", 1, 1]]' \
	rail show
check 'only the rail that all have is advised' advises 0 rxe0:1

echo "a rails=$(fabric_addr 0),$(fabric_addr 4)
b rails=$(fabric_addr 6),$(fabric_addr 2)" >"$HOSTS"
check_fails 'planes that do not meet are named' 'is unreachable from' \
	agent_run 0 job add crossed --hosts "$HOSTS" --pattern ring
agent_run 0 job del crossed
echo "c rails=$(fabric_addr 1),$(fabric_addr 0)" >>"$HOSTS"
check_fails 'a NIC has one place' 'on rails 0 and 1' agent_run 0 job add j --hosts "$HOSTS" --pattern ring

rails_hosts_file 0 2 1 >"$HOSTS"
agent_run 3 job del j
agent_stop 3
agents_run job add j --hosts "$HOSTS" --pattern ring >/dev/null
rdma dev set rxe4 name "it's \$(x)"
check 'a name stays text' wait_for 10 advises 0 "rxe0:1,it's \$(x):1"
rdma dev set "it's \$(x)" name rxe4

ip link set h4 down
check 'a rail that is down shows' rail_is '.state == "down"'
check 'and other hosts are advised against it' advises 2 rxe2:1
ip address flush dev h4
ip -6 address add fd99::2/64 dev h4 nodad
h4_restore 2>/dev/null
ip address add 10.0.4.2/24 dev h4
h4_restore
check 'its GID index moves, and it recovers' rail_is '.state == "ok" and .reached == 2 and .gid_index > 1'
check 'and is advised again' wait_for 60 advises 2 rxe2:1,rxe6:1

rdma link delete rxe4
check 'an RDMA device goes' rail_is '.state == "no-rdma"'
rdma link add rxe4 type rxe netdev h4
check 'and comes back' rail_is '.state == "ok" and .rdma_dev == "rxe4"'
check 'the job is planned as before' wait_for 60 agent_says 0 \
	'map(.dev) | unique == ["h0", "h4"]' flow show
agents_run job del j
check 'the agents stop' agents_stop

devs=()
for nic in {1..8}; do
	ip link add "n$nic" type veth peer name "p$nic" netns s2.0
	ip -n s2.0 link set "p$nic" up
	ip address add "10.9.9.$nic/24" dev "n$nic"
	ip link set "n$nic" up
	rdma link add "eight$nic" type rxe netdev "n$nic"
	devs+=(--dev "n$nic")
done
check 'one agent serves eight more devices' agent_start 0 --actuator label "${devs[@]}"
check 'NICs in one subnet: the sysctl is named' rail_is 'any(.notes[]; test("arp_ignore=1"))'
echo 1 >/proc/sys/net/ipv4/conf/n2/arp_ignore
check 'then the route' agent_says 0 '.[2].notes | any(test("ip rule add from 10.9.9.2"))' rail show
ip route add 10.9.9.0/24 dev n2 table 9
ip rule add pref 200 from 10.9.9.2 table 9
check 'then nothing' agent_says 0 '.[2].notes == []' rail show
ip rule delete pref 200

rdma link delete eight1
ip link delete n1
check 'a device is removed' rail_is '.state == "absent"'
check 'and the others are served' agent_says 0 '.devices | length == 8' status
ip link add n1 type veth peer name p1 netns s2.0
ip address add 10.9.8.1/24 dev n1
ip link set n1 up
rdma link add eight1 type rxe netdev n1
check 'it comes back with another address' rail_is '.address == "10.9.8.1" and .rdma_dev == "eight1"'
check 'the agent stops' agents_stop
for nic in {1..8}; do
	rdma link delete "eight$nic"
	ip link delete "n$nic"
done
