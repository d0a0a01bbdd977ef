# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# A fat-tree inside the guest, and ways to look at it. See Documentation/internals/testbed.md.
#
# Each switch is a network namespace. Soft-RoCE lives in the initial namespace only, so each host is
# a veth there, with a routing table of its own. All state is in files, for any process to use.

FABRIC=/run/fabric
FABRIC_LIB=$(cd "${BASH_SOURCE[0]%/*}" && pwd)
declare -gA FABRIC_OPTION

# shellcheck source=scripts/lib/faults.sh
source "$FABRIC_LIB/faults.sh"

fabric_error()
{
	echo "fabric: $*" >&2
	return 1
}

# fabric_parse [--OPTION VALUE]...: fills FABRIC_OPTION. Works outside the guest too.
fabric_parse()
{
	local -A legal=([topology]='.+' [rate]='[0-9]{1,6}(\.[0-9]+)?' [mtu]='[0-9]{4}' [family]='4|6'
		[reply]='inbound|loopback' [addresses]='ordered|random' [seed]='[0-9]{1,6}'
		[icmp-limit]='on|off' [hash]='distinct|same' [vlan]='[0-9]{1,4}'
		[bond]='off|layer3\+4|layer2|layer2\+3|encap3\+4' [crc]='off|modulo|resilient'
		[crc-offset]='[12]?[0-9]|3[01]' [crc-fields]='none|(port|ttl|qp)(,(port|ttl|qp))*'
		[policer]='0|[1-9][0-9]{0,5}' [vxlan]='off|routed|bridged')
	local -A expected=([rate]='Mbit/s, above 0' [mtu]='1280 to 9999' [seed]='0 to 999999'
		[vlan]='1 to 4094, or 0 for none' [topology]='a tree, such as leaf-spine(4,4,4)'
		[bond]='off, or a hash policy such as layer3+4' [crc-offset]='0 to 31'
		[crc-fields]='none, or a list of port, ttl and qp' [policer]='packets a second, or 0 for none')
	local name

	FABRIC_OPTION=([topology]='' [rate]=10 [mtu]=4200 [family]=4 [reply]=inbound
		[addresses]=ordered [seed]=1 [icmp-limit]=on [hash]=distinct [vlan]=0 [bond]=off
		[crc]=off [crc-offset]=8 [crc-fields]=none [policer]=0 [vxlan]=off)
	while (($#)); do
		[[ $1 == --?* && $# -gt 1 && -v legal[${1#--}] ]] ||
			fabric_error "'$1' is unknown, or needs a value; see scripts/testbed --help" || return
		FABRIC_OPTION[${1#--}]=$2
		shift 2
	done
	for name in "${!legal[@]}"; do
		fabric_option_is_legal "$name" "${FABRIC_OPTION[$name]}" "${legal[$name]}" ||
			fabric_error "--$name '${FABRIC_OPTION[$name]}':" \
				"give ${expected[$name]:-${legal[$name]//|/ or }}" || return
	done
	[[ ${FABRIC_OPTION[crc]} != off || ${FABRIC_OPTION[crc-fields]} == none ]] ||
		fabric_error '--crc-fields needs --crc modulo or --crc resilient' || return
	[[ ${FABRIC_OPTION[vxlan]} == off || ${FABRIC_OPTION[bond]},${FABRIC_OPTION[vlan]} == off,0 ]] ||
		fabric_error '--vxlan needs plain links to the hosts; leave out --bond and --vlan'
}

fabric_option_is_legal()
{
	[[ $2 =~ ^($3)$ ]] || return
	case $1 in
	rate) [[ $2 == *[1-9]* ]] ;;
	mtu) ((10#$2 >= 1280)) ;;
	vlan) ((10#$2 <= 4094)) ;;
	esac
}

# fabric_edges: the cables. With --bond, a host's rails are its cables.
fabric_edges()
{
	local topo=("$FABRIC_LIB/../../build/rocemp" topo --topology "${FABRIC_OPTION[topology]}")
	local edges

	edges=$("${topo[@]}" --edges) || return
	if [[ ${FABRIC_OPTION[bond]} == off || ${FABRIC_OPTION[topology],,} != *rails* ]]; then
		echo "$edges"
		return
	fi
	"${topo[@]}" --rails | awk -v edges="$edges" -F '[=,]' '
		{ for (i = 2; i <= NF; i++) host[$i] = "h" (NR - 1) }
		END {
			FS = " "
			n = split(edges, lines, "\n")
			for (i = 1; i <= n; i++) {
				$0 = lines[i]
				print ($1 in host ? host[$1] : $1), $2, $3, $4
			}
		}'
}

# fabric_generate DIR: after fabric_parse, writes the commands that build the fabric.
fabric_generate()
{
	local name variables=()

	for name in "${!FABRIC_OPTION[@]}"; do
		variables+=(-v "${name/-/_}=${FABRIC_OPTION[$name]}")
	done
	! fabric_has_seeds || variables+=(-v seeded=1)
	# Linux 5.10 cannot be told which fields to hash.
	[[ -e /proc/sys/net/ipv4/fib_multipath_hash_fields ]] || variables+=(-v no_fields=1)
	mkdir "$1" &&
		fabric_edges >"$1/edges" &&
		printf '%s\n' "${variables[@]}" >"$1/variables" &&
		awk -v dir="$1" "${variables[@]}" -f "$FABRIC_LIB/fabric.awk" "$1/edges" &&
		echo "${FABRIC_OPTION[rate]} ${FABRIC_OPTION[family]}" >"$1/settings"
}

# Before Linux 6.11, all switches share one random hash seed.
fabric_has_seeds()
{
	[[ -e /proc/sys/net/ipv4/fib_multipath_hash_seed ]]
}

# fabric_configure NAME FAMILY, in NAME's namespace. It is a string because a new bash is slow.
# shellcheck disable=SC2016
FABRIC_CONFIGURE='set -e
	ip -$2 -batch "$1.ip"
	tc -batch "$1.tc"
	while read -r key _ value; do echo "$value" >"/proc/sys/$key"; done <"$1.sysctl"
	mount -t sysfs sysfs "sys/$1"'

fabric_build()
{
	local family=${FABRIC_OPTION[family]} switch switches

	cd $FABRIC || return
	mapfile -t switches <switches
	: >>hosts.sysctl
	# The faults' modules are loaded too, so that a fault begins when it is asked for.
	mkdir -p sys/hosts "${switches[@]/#/sys/}" &&
		{ modprobe -q crc32_generic || :; } && modprobe -a rdma_rxe veth sch_tbf sch_ingress cls_basic em_meta act_gact &&
		{ [[ ${FABRIC_OPTION[bond]} == off ]] || modprobe bonding max_bonds=0; } &&
		{ [[ ! -e hashes ]] || cp "$FABRIC_LIB/../../build/bpf/crc_hash.bpf.o" .; } &&
		{ [[ ${FABRIC_OPTION[vxlan]} == off ]] || modprobe -a bridge vxlan; } &&
		fabric_set_shared 0 &&
		ip -batch cables.ip || return
	for switch in "${switches[@]}"; do
		fabric_exec "$switch" sh -c "$FABRIC_CONFIGURE" sh "$switch" "$family" || return
	done
	sh -c "$FABRIC_CONFIGURE" sh hosts "$family" &&
		fabric_rules add 100 0 | ip "-$family" -batch - &&
		rdma -b hosts.rdma
}

# fabric_rules add|del NEW OLD: the hosts' rules, and the move of the local table's from OLD to NEW.
fabric_rules()
{
	local rule

	echo "rule add pref $2 table local"
	echo "rule del pref $3 table local"
	while read -r rule; do
		echo "rule $1 $rule"
	done <$FABRIC/hosts.rules
}

# Turns off (0) or on (1) what does not suit hosts that share a namespace: they would share one
# budget of ICMP errors. Soliciting routers and checking addresses would only disturb the counters.
fabric_set_shared()
{
	local net=/proc/sys/net

	echo $(($1 * 1000)) >$net/ipv4/icmp_ratelimit &&
		echo $(($1 * 1000)) >$net/ipv6/icmp/ratelimit &&
		echo "$1" >$net/ipv6/conf/default/accept_dad &&
		echo "$1" >$net/ipv6/conf/default/accept_ra
}

# fabric_create --topology SPEC [--OPTION VALUE]...
fabric_create()
{
	local host file name

	[[ -d /run/testbed ]] || fabric_error "this is no guest; run it under scripts/testbed" || return
	[[ ! -d $FABRIC ]] || fabric_error "one exists already; call fabric_destroy first" || return
	fabric_parse "$@" || return
	if ! fabric_generate $FABRIC; then
		rm -rf $FABRIC
		return 1
	fi
	if ! (fabric_build); then
		fabric_destroy 2>/dev/null
		fabric_error "cannot build it, for the reason above" || return
	fi
	while read -r host _; do
		fabric_await fabric_gid "$host" || fabric_error "rxe$host has no GID" || return
	done <$FABRIC/hosts
	fabric_await fabric_is_up || fabric_error "a link stays down" || return
	# A next hop of a group needs its link's carrier.
	for file in "$FABRIC"/*.routes; do
		name=${file##*/}
		[[ ! -e $file ]] || fabric_exec "${name%.routes}" ip -batch "$file" || return
	done
	# A policer's bucket starts empty.
	((!FABRIC_OPTION[policer])) || sleep 1
}

fabric_is_up()
{
	local from dev state

	while read -r from _ _ dev _; do
		read -r state <"$FABRIC/sys/${from/#h*/hosts}/class/net/$dev/operstate" &&
			[[ $state == up ]] || return
	done <$FABRIC/links
}

# The kernel adds GIDs, and reports carriers, in the background.
fabric_await()
{
	local tries

	for ((tries = 0; tries < 200; tries++)); do
		"$@" &>/dev/null && return 0
		sleep 0.05
	done
	return 1
}

fabric_destroy()
{
	local family hosts switches status=0

	[[ -d $FABRIC ]] || return 0
	read -r _ family <$FABRIC/settings
	mapfile -t hosts <$FABRIC/hosts
	mapfile -t switches <$FABRIC/switches
	hosts=("${hosts[@]%% *}")
	printf 'link delete rxe%s\n' "${hosts[@]}" | rdma -f -b - || status=1
	umount $FABRIC/sys/* || status=1
	{
		fabric_rules del 0 100
		printf 'route flush table 1%03d\n' "${hosts[@]}"
		# One deletion of a group waits for RCU once, not once a device.
		printf 'link set h%s group 4791\n' "${hosts[@]}"
		awk '$1 ~ /^h/ { print "link set", $4, "group 4791" }' $FABRIC/links
		echo 'link delete group 4791'
		printf 'netns delete %s\n' "${switches[@]}"
	} | ip "-$family" -force -batch - || status=1
	[[ ! -d /sys/module/bonding ]] || rmmod bonding || status=1
	fabric_set_shared 1
	rm -rf --one-file-system $FABRIC
	return $status
}

# fabric_exec SWITCH COMMAND...
fabric_exec()
{
	nsenter "--net=/run/netns/$1" "${@:2}"
}

fabric_hosts()
{
	local hosts

	mapfile hosts <$FABRIC/hosts && echo ${#hosts[@]}
}

# Line rate, in Mbit/s.
fabric_rate()
{
	local rate

	read -r rate _ <$FABRIC/settings && echo "$rate"
}

# fabric_lookup TABLE KEY COLUMN
fabric_lookup()
{
	local row

	while read -ra row; do
		[[ ${row[0]} == "$2" ]] && echo "${row[$3]}" && return 0
	done <"$FABRIC/$1"
	fabric_error "'$2' is not among its $1"
}

fabric_addr()
{
	fabric_lookup hosts "$1" 1
}

# The device that holds the host's address: hN, or the VLAN on it.
fabric_dev()
{
	fabric_lookup hosts "$1" 2
}

# The node that has an address. For assertions only: the product must learn the fabric by itself.
fabric_owner()
{
	fabric_lookup addresses "$1" 1
}

# Prints a file for the agent's --switch-names. A port goes by its device, such as s2.0-0.
fabric_switch_names()
{
	awk '$2 ~ /^s/ && !seen[$1]++' $FABRIC/addresses
}

# The index of the GID that holds the host's address.
fabric_gid()
{
	local gids=/sys/class/infiniband/rxe$1/ports/1/gids gid index

	for index in {0..15}; do
		read -r gid <"$gids/$index" || return
		[[ $gid == fd00:* || $gid == *:ffff:0a00:* ]] && echo "$index" && return 0
	done
	fabric_error "rxe$1 has no routable GID"
}

# fabric_counters [FROM [TO [LANE]]]: a line "FROM TO LANE BYTES PACKETS" for each direction of
# each cable that matches. The arguments are patterns, such as 's2.*'.
fabric_counters()
{
	local from to lane dev dir bytes packets found=''

	while read -r from to lane dev _; do
		# shellcheck disable=SC2053
		[[ $from == ${1:-*} && $to == ${2:-*} && $lane == ${3:-*} ]] || continue
		dir=$FABRIC/sys/${from/#h*/hosts}/class/net/$dev/statistics
		read -r bytes <"$dir/tx_bytes" && read -r packets <"$dir/tx_packets" || return
		echo "$from $to $lane $bytes $packets"
		found=1
	done <$FABRIC/links
	[[ $found ]] || fabric_error "no link matches '$*'"
}

fabric_counters_sum()
{
	local counters row sum=0

	counters=$(fabric_counters "${@:2}") || return
	while read -ra row; do
		sum=$((sum + row[$1]))
	done <<<"$counters"
	echo $sum
}

# fabric_bytes FROM [TO [LANE]], summed over the links that match.
fabric_bytes()
{
	fabric_counters_sum 3 "$@"
}

fabric_packets()
{
	fabric_counters_sum 4 "$@"
}

# fabric_rxe_counter NAME [HOST...], summed over the hosts, by default all.
fabric_rxe_counter()
{
	local devices=(/sys/class/infiniband/rxe*) hosts=("${@:2}") device value sum=0

	((!${#hosts[@]})) || devices=("${hosts[@]/#//sys/class/infiniband/rxe}")
	for device in "${devices[@]}"; do
		# The kernel would otherwise answer from a cache up to 10 ms old.
		echo 0 >"$device/ports/1/hw_counters/lifespan"
		read -r value <"$device/ports/1/hw_counters/$1" || return
		sum=$((sum + value))
	done
	echo $sum
}

# How often a sender went back, after a timeout or a NAK.
fabric_retransmits()
{
	fabric_rxe_counter completer_retry_err "$@"
}
