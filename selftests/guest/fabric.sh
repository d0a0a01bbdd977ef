#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: 6.12 6.1
# testbed: --no-module
#
# The testbed's fabric behaves as the other tests assume. Most cases use:
#
#         s2.0   s2.1
#          | \   / |
#          |   X   |
#          | /   \ |
#         s1.0   s1.1
#          |       |
#          h0      h1
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"

SMALL='leaf-spine(2,1,2)'
BYTES=200000

# hops FROM TO PORT: the addresses that the three switches answer from, or "*".
hops()
{
	local hop addresses=()

	while read -r _ hop _; do
		[[ $hop == to ]] || addresses+=("$hop")
	done < <(traceroute -nU -p 4791 --sport="$3" -q 1 -w 1 -m 3 -s "$(fabric_addr "$1")" \
		-i "$(fabric_dev "$1")" "$(fabric_addr "$2")")
	echo "${addresses[*]}"
}

owners()
{
	local address nodes=()

	for address; do
		nodes+=("$(fabric_owner "$address")")
	done
	echo "${nodes[*]}"
}

# Sets port[S] and path[S] for each spine S of the small fabric.
spines_find()
{
	local try trace

	port=() path=()
	for ((try = 49153; try < 49193 && ${#port[@]} < 2; try++)); do
		read -ra trace < <(hops 0 1 $try)
		[[ $(owners "${trace[@]}") =~ ^s1.0\ s2.([01])\ s1.1$ ]] || return
		port[BASH_REMATCH[1]]=$try path[BASH_REMATCH[1]]=${trace[*]}
	done
	((${#port[@]} == 2))
}

# send FROM TO [OPTION...]
send()
{
	rocemp-load --flows <(echo "$(fabric_addr "$1") $(fabric_addr "$2") $BYTES") "${@:3}" \
		>"$TEST_TMP/load"
}

send_over()
{
	send 0 1 --label $((port[$1] - 0xc000)) "${@:2}"
}

share_is()
{
	jq -en "input | .share > $1 and .share < $2" "$TEST_TMP/load"
}

# For a second or two, a new IPv6 link carries MLD's reports.
carries_over()
{
	local here=s2.$1 other=s2.$((1 - $1)) before other_before

	before=$(fabric_bytes s1.0 "$here") other_before=$(fabric_bytes s1.0 "$other")
	send_over "$1" && (($(fabric_bytes s1.0 "$here") - before > BYTES)) &&
		(($(fabric_bytes s1.0 "$other") - other_before < 1024))
}

raw_probes_return()
{
	traceroute -nT -q 1 -s "$(fabric_addr 0)" -i "$(fabric_dev 0)" "$(fabric_addr 1)" |
		grep -B 3 "^ 4  $(fabric_addr 1) " | grep -c ' ms$' | grep -x 4
}

tcp_crosses()
{
	local before

	before=$(fabric_bytes 's2.*' s1.1)
	python3 -ISc 'if True:
		import socket, sys
		source, target = sys.argv[1:]
		family = socket.AF_INET6 if ":" in target else socket.AF_INET
		server = socket.create_server((target, 0), family=family)
		client = socket.create_connection(server.getsockname()[:2], 5, (source, 0))
		client.sendall(bytes(20000))
		assert len(server.accept()[0].recv(20000, socket.MSG_WAITALL)) == 20000
	' "$(fabric_addr 0)" "$(fabric_addr 1)" && (($(fabric_bytes 's2.*' s1.1) - before > 20000))
}

# pings FROM TO COUNT SIZE: how many come back.
pings()
{
	[[ $(ping -nq -I "$(fabric_addr "$1")" -c "$3" -s "$4" -i 0.02 -W 0.2 "$(fabric_addr "$2")") =~ \
		([0-9]+)\ received ]] && echo "${BASH_REMATCH[1]}"
}

# Counts the answers to ten probes, sent at once, that expire at the first switch.
errors()
{
	traceroute -n -m 1 -q 10 -w 0.2 -s "$(fabric_addr 0)" "$(fabric_addr 1)" | grep -o ' ms' | wc -l
}

between()
{
	(($1 <= $2 && $2 <= $3))
}

# links_used FROM [TO]: how many of these links have carried a full packet.
links_used()
{
	fabric_counters "$@" | awk '$4 > 4096 { n++ } END { print n + 0 }'
}

test_family()
{
	local what="IPv$1"

	fabric_create --topology $SMALL --family "$1" --icmp-limit off "${@:2}" || exit
	check "$what: the port picks the spine, and every hop answers" spines_find || exit
	check_eq "$what: a port keeps its path" "${path[1]}" "$(hops 0 1 "${port[1]}")"
	check "$what: a switch answers from the inbound link" \
		differ "${path[0]##* }" "${path[1]##* }"
	check "$what: RDMA crosses the traced spine only" carries_over 1
	check "$what: at line rate" share_is 0.95 1.03
	check "$what: TCP between hosts crosses the fabric" tcp_crosses
	check "$what: a raw socket hears from every hop" raw_probes_return
	check_eq "$what: with no limit, every probe is answered" 10 "$(errors)"
}

test_faults()
{
	check_eq 'a sound fabric keeps order' '0 0' \
		"$(fabric_rxe_counter out_of_seq_request) $(fabric_retransmits)"

	fabric_blackhole s2.0 s1.1
	check_eq 'a black hole is silent' "${path[0]% *} *" "$(hops 0 1 "${port[0]}")"
	check_eq 'it spares the other spine' "${path[1]}" "$(hops 0 1 "${port[1]}")"
	fabric_heal
	check_eq 'it heals' "${path[0]}" "$(hops 0 1 "${port[0]}")"

	fabric_loss h0 s1.0 2 1000
	check_eq 'loss spares small packets' 40 "$(pings 0 1 40 100)"
	check 'it takes its share of large ones' between 5 "$(pings 0 1 40 2000)" 35
	fabric_heal
	fabric_loss_even h0 s1.0 10 1000
	check 'even loss keeps close to its share' between 36 "$(pings 0 1 40 2000)" 38
	fabric_heal
	fabric_loss_even s1.1 h1 8 1000
	check 'RDMA survives loss' send 0 1 --ack-timeout 17 --retries 7
	check 'the receiver counts it' test "$(fabric_rxe_counter out_of_seq_request 1)" -gt 0
	check 'the sender counts it' test "$(fabric_retransmits 0)" -gt 0
	fabric_heal

	spawn fabric_flap s1.1 h1 0.5 0.5 4
	check 'a flapping link loses about half' between 40 "$(pings 0 1 150 100)" 110
	wait $!
	check_eq 'and is whole afterwards' 5 "$(pings 0 1 5 100)"
	check_fails 'a fault needs a link' 'no link leads' fabric_blackhole s2.0 s2.1
}

reseed_moves_a_port()
{
	local seed

	for seed in {1..20}; do
		fabric_reseed s1.0 "$seed" || return
		[[ $(hops 0 1 "${port[0]}") != "${path[1]}" ]] || return 0
	done
	return 1
}

test_loopback()
{
	local what="IPv$1"

	fabric_create --topology $SMALL --family "$1" --reply loopback --addresses random || exit
	check "$what: a switch answers a burst of six probes, and no more" between 5 "$(errors)" 6
	fabric_destroy
	fabric_create --topology $SMALL --family "$1" --reply loopback --icmp-limit off || exit
	check "$what: with loopback replies, every hop answers" spines_find || exit
	check_eq "$what: from one address" "${path[0]##* }" "${path[1]##* }"
	fabric_destroy
}

# Four hosts, each under its own leaf; two pods of two middle switches; four on top.
test_tall()
{
	local tall='xgft(3;1,2,2;1,2,2)'

	fabric_create --topology $tall --hash same || exit
	send 0 2 --qps 48 --own-labels
	check_eq 'one seed in all tiers reaches half of the top' 2 "$(links_used 's3.*' 's2.[23]')"
	fabric_destroy
	fabric_create --topology $tall || exit
	send 0 2 --qps 48 --own-labels
	check_eq 'distinct seeds reach all of it' 4 "$(links_used 's3.*' 's2.[23]')"
	fabric_destroy
}

test_uneven()
{
	fabric_create --topology 'leaf-spine(3,1,2,2)+missing(s1.1-s2.0)+speed(0.5;s1.2)' || exit
	check 'routes avoid a spine that has lost the way' send 0 1 --qps 32 --own-labels
	check_eq 'both lanes to the other are used' 2 "$(links_used s1.0 s2.1)"
	check_eq 'and only those' 2 "$(links_used s1.0 's2.*')"
	send 0 2
	check 'a slow link is as slow as it should be' share_is 0.47 0.52
	fabric_destroy
}

# uplinks [QPN]: for each of 32 source ports, the number of the spine that answers h0. One
# program sends all the probes, which is much cheaper than a traceroute for each.
uplinks()
{
	local address hops=''

	while read -r address; do
		address=$(fabric_owner "$address") && hops+=${address#s?.} || return
	done < <(expire 2 32 "${1:-0}")
	((${#hops} == 32)) && echo "$hops"
}

# expire TTL COUNT [QPN]: sends that many probes from h0 to h1, and prints who answers each.
expire()
{
	rocemp-expire "$(fabric_addr 0)" "$(fabric_addr 1)" "$1" "$2" "${3:-0}"
}

# is_affine UPLINKS: flipping a bit of the port always has the same effect on the uplink's number.
is_affine()
{
	local i bit

	for ((i = 0; i < 32; i++)); do
		for bit in 1 2 4 8 16; do
			(((${1:i:1} ^ ${1:i^bit:1}) == (${1:0:1} ^ ${1:bit:1}))) || return
		done
	done
	[[ $1 == *0* && $1 == *1* && $1 == *2* && $1 == *3* ]]
}

# moved BEFORE AFTER: how many ports have left spines 0 to 2, if none is on spine 3 afterwards.
moved()
{
	local i count=0

	[[ $1 == *3* && $2 && $2 != *3* ]] || return
	for ((i = 0; i < 32; i++)); do
		[[ ${1:i:1} == [3${2:i:1}] ]] || count=$((count + 1))
	done
	echo $count
}

test_crc()
{
	local whole

	fabric_create --topology 'leaf-spine(2,1,4)' --crc modulo --icmp-limit off --policer 40 || exit
	whole=$(uplinks)
	check 'a CRC is affine in the port' is_affine "$whole"
	sleep 1
	check_eq 'it leaves the QP out' "$whole" "$(uplinks 78)"
	check_eq 'and the TTL' "$(traced)" "$(crossed)"
	check 'a policer answers a burst, and no more' between 40 "$(expire 1 60 | grep -c '\.')" 52
	fabric_shut s2.3
	sleep 1
	check 'under modulo, a lost member moves the ports of the others' \
		between 10 "$(moved "$whole" "$(uplinks)")" 24
	fabric_heal
	sleep 1
	check_eq 'they return with it' "$whole" "$(uplinks)"
	fabric_reseed s1.0 77
	check 'a new seed changes the CRC' differ "$whole" "$(uplinks)"
	fabric_destroy

	fabric_create --topology 'leaf-spine(2,1,4)' --crc resilient --crc-fields qp --crc-offset 3 \
		--family 6 --icmp-limit off || exit
	whole=$(uplinks)
	check 'a CRC can cover the QP' differ "$whole" "$(uplinks 78)"
	fabric_shut s1.0 s2.3
	check_eq "a resilient group moves only the lost member's ports" 0 "$(moved "$whole" "$(uplinks)")"
	fabric_destroy
}

# The far leaf answers from the link that a probe came by, and so names the spine that it crossed.
crossed()
{
	local hop

	expire 3 4 | while read -r hop; do
		fabric_exec s1.1 ip -o address show to "$hop" | grep -o 's2\.[0-9]' | uniq
	done
}

traced()
{
	local hop

	expire 2 4 | while read -r hop; do
		fabric_owner "$hop"
	done
}

test_crc_ttl()
{
	fabric_create --topology 'leaf-spine(2,1,3)' --crc modulo --crc-fields ttl --icmp-limit off || exit
	check 'a CRC over the TTL makes a trace name the wrong spine' differ "$(traced)" "$(crossed)"
	fabric_destroy
}

test_crc_tall()
{
	local tall='xgft(3;1,2,2;1,2,2)'

	fabric_create --topology $tall --crc modulo --crc-offset 0 || exit
	send 0 2 --qps 48 --own-labels
	check_eq 'seeds alone leave a CRC half of the top' 2 "$(links_used 's3.*' 's2.[23]')"
	fabric_destroy
	fabric_create --topology $tall --crc modulo --crc-fields port || exit
	send 0 2 --qps 48 --own-labels
	check_eq 'offsets reach all of it' 4 "$(links_used 's3.*' 's2.[23]')"
	fabric_destroy
}

# test_vxlan MODE FAMILY ANSWERS: the nodes that answer a trace.
test_vxlan()
{
	local ttl hop answers=''

	fabric_create --topology $SMALL --vxlan "$1" --family "$2" --icmp-limit off || exit
	for ttl in 1 2 3; do
		hop=$(expire $ttl 1)
		[[ $hop == '*' ]] || hop=$(fabric_owner "$hop")
		answers+=$hop,
	done
	check_eq "$1 VXLAN hides the spines from a trace" "$3" "$answers"
	check 'RDMA crosses the tunnel' send 0 1 --qps 16 --own-labels
	check_eq 'and its ports still pick the spine' 2 "$(links_used s1.0 's2.*')"
	fabric_destroy
}

test_family 4
test_faults
if fabric_has_seeds; then
	check 'a new seed moves ports' reseed_moves_a_port
else
	check_fails 'a kernel without seeds says so' 'need Linux 6.11' fabric_reseed s1.0 1
fi
check_fails 'a second fabric is refused' 'exists already' fabric_create --topology $SMALL
fabric_destroy

test_family 6 --vlan 100 --addresses random
check_silent 'IPv6: hosts have no IPv4 address' ip -4 -o address show scope global
check 'IPv6: the first GID is link-local' grep ^fe80: /sys/class/infiniband/rxe0/ports/1/gids/0
check 'IPv6: the routable GID is on the VLAN' \
	grep -x h0.100 "/sys/class/infiniband/rxe0/ports/1/gid_attrs/ndevs/$(fabric_gid 0)"
fabric_destroy

# The rest does not depend on the kernel, apart from the seeds.
if fabric_has_seeds; then
	test_loopback 4
	test_loopback 6
	test_tall
	test_uneven
	test_crc
	test_crc_ttl
	test_crc_tall
	test_vxlan routed 6 's1.0,s1.1,*,'
	test_vxlan bridged 4 '*,*,*,'
fi
