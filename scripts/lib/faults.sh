# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Faults for the fabric of fabric.sh. All but fabric_unplug and fabric_shut are silent: links stay
# up, and routes stay as they are.

# fabric_filter FROM TO[:LANE] FILTER: runs a tc filter on the packets of the links that match.
# It always sits in a switch: rxe fails a QP whose own host drops a packet, and a host's hooks
# belong to the product.
fabric_filter()
{
	local from to lane dev peer switch hook want_lane='*'
	local -A batches=()

	[[ $2 != *:* ]] || want_lane=${2#*:}
	while read -r from to lane dev peer; do
		# shellcheck disable=SC2053
		[[ $from == $1 && $to == ${2%:*} && $lane == $want_lane ]] || continue
		switch=$from hook=egress
		[[ $from != h* ]] || switch=$to dev=$peer hook=ingress
		batches[$switch]+="qdisc replace dev $dev clsact"$'\n'
		batches[$switch]+="filter add dev $dev $hook pref 1 basic $3"$'\n'
		echo "$switch $dev $hook" >>"$FABRIC/faults"
	done <"$FABRIC/links"
	((${#batches[@]})) || fabric_error "no link leads from '$1' to '$2'" || return
	for switch in "${!batches[@]}"; do
		tc -n "$switch" -batch - <<<"${batches[$switch]}" || return
	done
}

# fabric_blackhole NODE [TOWARD]: loses all that NODE sends to one neighbour, or to any.
fabric_blackhole()
{
	fabric_filter "$1" "${2:-*}" 'action drop'
}

# fabric_loss FROM TO ONE_IN [MIN_BYTES]: loses at random one in so many frames of at least that size.
fabric_loss()
{
	local min=${4:-1}

	fabric_filter "$1" "$2" \
		"match \"meta(pkt_len gt $((min - 1)))\" action gact continue random netrand drop $3"
}

# fabric_loss_even FROM TO ONE_IN [MIN_BYTES]: the same at almost even steps, so that a test can count
# on it. A few frames go uncounted, or a sender that goes back could lose the same one for ever.
fabric_loss_even()
{
	local min=${4:-1} count="action gact pipe random netrand continue $3"

	fabric_filter "$1" "$2" \
		"match \"meta(pkt_len gt $((min - 1)))\" $count action gact continue random determ drop $(($3 - 1))"
}

# fabric_throttle SWITCH TO PERCENT: its links to that node run at so much of line rate, until it is
# called again.
fabric_throttle()
{
	local from to dev rate mtu found=''

	rate=$(fabric_rate) && rate=$(awk "BEGIN { printf \"%.0f\", $rate * $3 * 1e4 }") || return
	while read -r from to _ dev _; do
		[[ $from == "$1" && $to == "$2" ]] || continue
		read -r mtu <"$FABRIC/sys/$from/class/net/$dev/mtu" &&
			tc -n "$from" qdisc change dev "$dev" root tbf rate "${rate}bit" \
				burst $((2 * (mtu + 18))) limit 256m || return
		found=1
	done <"$FABRIC/links"
	[[ $found ]] || fabric_error "no link leads from '$1' to '$2'"
}

# fabric_flap A B DOWN_SECONDS UP_SECONDS COUNT: the cable is dead, then whole, COUNT times.
fabric_flap()
{
	local count lane=''

	[[ $2 != *:* ]] || lane=:${2#*:}
	for ((count = 0; count < $5; count++)); do
		fabric_blackhole "$1" "$2" && fabric_blackhole "${2%:*}" "$1$lane" && sleep "$3" &&
			fabric_heal && sleep "$4" || return
	done
}

# Ends every black hole and loss, and opens the ports that were shut.
fabric_heal()
{
	local switch dev hook
	local -A batches=() seen=()

	[[ -s $FABRIC/faults ]] || return 0
	while read -r switch dev hook; do
		[[ ${seen[$switch $dev $hook]:-} ]] ||
			batches[$switch]+="filter delete dev $dev $hook pref 1"$'\n'
		seen[$switch $dev $hook]=1
	done <"$FABRIC/faults"
	: >"$FABRIC/faults"
	for switch in "${!batches[@]}"; do
		tc -n "$switch" -force -batch - <<<"${batches[$switch]}" || return
	done
	[[ ! -e $FABRIC/shut ]] || { rm "$FABRIC/shut" && fabric_reroute reroute=1; }
}

# fabric_reroute VARIABLE=VALUE: runs the commands that fabric.awk prints with that setting.
fabric_reroute()
{
	local variables commands switch line order=() shut=()
	local -A batches=()

	mapfile -t variables <"$FABRIC/variables"
	[[ ! -e $FABRIC/shut ]] || mapfile -t shut <"$FABRIC/shut"
	mkdir -p "$FABRIC/scratch"
	commands=$(awk -v dir="$FABRIC/scratch" "${variables[@]}" -v "$1" -v "shut=${shut[*]}" \
		-f "$FABRIC_LIB/fabric.awk" "$FABRIC/edges") || return
	while read -r switch line; do
		[[ -v batches[$switch] ]] || order+=("$switch")
		batches[$switch]+=$line$'\n'
	done <<<"$commands"
	for switch in "${order[@]}"; do
		ip -n "$switch" -batch - <<<"${batches[$switch]}" || return
	done
}

# fabric_unplug HOST MEMBER: one member of the host's bond loses its carrier, and routes follow.
fabric_unplug()
{
	fabric_reroute "unplugged=h$1-$2"
}

fabric_plug()
{
	fabric_reroute "plugged=h$1-$2"
}

# fabric_shut SWITCH [TO]: its cables to one other switch, or to all, die, and routes follow.
fabric_shut()
{
	local from to dev peer

	fabric_blackhole "$1" "${2:-s*}" && fabric_blackhole "${2:-s*}" "$1" || return
	while read -r from to _ dev peer; do
		# shellcheck disable=SC2053
		[[ $from != "$1" || $to != ${2:-s*} ]] || echo "$from/$dev $to/$peer"
	done <"$FABRIC/links" >>"$FABRIC/shut"
	fabric_reroute reroute=1
}

# fabric_reseed SWITCH SEED: changes its hash, as an upgrade might. SEED is above 0.
fabric_reseed()
{
	local word

	if [[ -e $FABRIC/hashes ]]; then
		word=$(fabric_lookup hashes "$1" 1) &&
			tc -n "$1" actions replace action skbedit \
				priority "$(printf '%s:%x' "$word" $(($2 % 65536)))" pipe index 1
		return
	fi
	fabric_has_seeds || fabric_error "hash seeds need Linux 6.11; use --kernel 6.12" || return
	fabric_exec "$1" sh -c "echo $(($2)) >/proc/sys/net/ipv4/fib_multipath_hash_seed"
}
