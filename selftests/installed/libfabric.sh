#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Debian's own fi_pingpong, over libfabric's verbs provider, crosses the spine that a pin names.
#
#     s2.0   s2.1      both leaves reach both spines
#     s1.0   s1.1
#      h0     h1
# shellcheck disable=SC2317 # the helpers run through check

[[ -v HOSTS_OUT ]] || exec "$(dirname "$0")/../../scripts/hosts" --pair --kernel 6.12 -- "$0"

# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/lib/hosts.sh
source "$ROCEMP_ROOT/scripts/lib/hosts.sh"

PEER=10.0.1.2
SIZE=65536
COUNT=16

libfabric_run()
{
	local server pingpong="timeout 400 fi_pingpong -p verbs -e msg -d rxe0 -S $SIZE -I $COUNT -c"

	on h1 "$pingpong" &
	server=$!
	wait_for 200 on h1 "ss -Hltn 'sport = 47592' | grep ." && on h0 "$pingpong $PEER" && wait $server
}

# crosses PORT COMMAND...: with that port pinned, prints the one spine that carried h0's data.
crosses()
{
	local before

	on h0 rocemp path pin $PEER "$1" >/dev/null && before=$(on switch "fabric_counters s1.0 's2.*'") ||
		return
	"${@:2}" &>"$TEST_TMP/log" || ! cat "$TEST_TMP/log" >&2 || return
	paste <(echo "$before") <(on switch "fabric_counters s1.0 's2.*'") |
		awk -v bytes=$((SIZE * COUNT)) '$9 - $4 >= bytes { print $2 }' | xargs
}

steered()
{
	on h0 cat /sys/class/net/eth0/rocemp/counters/steered
}

# test_steered NAME COMMAND...
test_steered()
{
	local before path port hop

	before=$(steered)
	for path in "${paths[@]}"; do
		read -r port hop <<<"$path"
		check_eq "$1 crosses the spine of port $port" "$(on switch fabric_owner "$hop")" \
			"$(crosses "$port" "${@:2}")"
	done
	check 'and the module has placed its QPs' test "$(steered)" -ge $((before + 2))
}

# Probes would add to the spines' counts for as long as a program takes to start.
for host in h0 h1; do
	on $host "printf '%s\n' [agent] 'dev = auto' 'actuator = label' [tunables] 'policy = static'" \
		"'probe_enabled = 0' >/etc/rocemp/rocemp.conf && systemctl restart rocemp" || exit
done
mapfile -t paths < <(on h0 rocemp -j path show $PEER | jq -r '.[] | "\(.port) \(.hops[1])"')
check_eq 'the agent finds both spines' 2 ${#paths[@]} || exit
test_steered libfabric libfabric_run
