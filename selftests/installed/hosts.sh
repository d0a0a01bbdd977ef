#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The packages on four hosts, each a guest of its own, with the agent under its systemd unit.
#
#     s2.0   s2.1      both leaves reach both spines
#     s1.0   s1.1
#    h0 h1   h2 h3
# shellcheck disable=SC2317 # the helpers run through check

[[ -v HOSTS_OUT ]] || exec "$(dirname "$0")/../../scripts/hosts" -- "$0"

# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/lib/hosts.sh
source "$ROCEMP_ROOT/scripts/lib/hosts.sh"

declare -A NEXT=([h0]=h2 [h2]=h1 [h1]=h3 [h3]=h0)
RING=(10.0.{0,2,1,3}.2)
BYTES=$((16384 * 32))
PERFTEST='--rdma_cm --CPU-freq --size 16384 --iters 32'
METRICS=/var/lib/prometheus/node-exporter/rocemp.prom

# on_all TEXT...
on_all()
{
	local text=$*

	hosts_each on_text
}

on_text()
{
	on "$1" "$text"
}

address()
{
	echo "10.0.${1#h}.2"
}

# says HOST FILTER ARGUMENT...: the jq FILTER is true of what 'rocemp -j' prints.
says()
{
	local json

	json=$(on "$1" rocemp -j "${@:3}") || return
	echo "$json"
	jq -en "input | $2" <<<"$json"
}

# pair FROM TO SERVER CLIENT: the client gets the server's address.
pair()
{
	local server status=0

	on "$2" timeout 300 "$3" &
	server=$!
	on "$2" 'for _ in {1..100}; do rdma resource show cm_id | grep LISTEN && break; sleep 1; done'
	on "$1" timeout 200 "$4" "$(address "$2")" || status=1
	wait $server && return $status
}

# A ring's step. With events, so that the ends that wait leave the CPUs to those that work.
send_to_next()
{
	pair "$1" "${NEXT[$1]}" "ib_send_bw --events $PERFTEST" "ib_send_bw --events $PERFTEST"
}

# flows FROM TO COMMAND...: prints how many flows it put on each such link, by the switches' count.
flows()
{
	local before

	before=$(on switch "fabric_counters '$1' '$2'") || return
	"${@:3}" &>"$TEST_TMP/flows" || ! cat "$TEST_TMP/flows" || return
	paste <(echo "$before") <(on switch "fabric_counters '$1' '$2'") |
		awk -v bytes=$BYTES '{ print int(($9 - $4) / bytes + 0.3) }' | xargs
}

# configure ACTUATOR
configure()
{
	on_all "printf '%s\n' [agent] 'dev = auto' 'actuator = $1' 'metrics-file = $METRICS'" \
		"[tunables] 'policy = static' >/etc/rocemp/rocemp.conf && systemctl restart rocemp"
}

# Under ECMP, the same flow could take either spine, but not each of them when it is told to.
test_pins()
{
	local port loads=()

	for port in $(on h0 rocemp -j path show "$(address h2)" | jq '.[].port'); do
		on h0 rocemp path pin "$(address h2)" "$port" >/dev/null
		loads+=("$(flows s1.0 's2.*' pair h0 h2 "ib_write_bw $PERFTEST" "ib_write_bw $PERFTEST")")
	done
	on h0 rocemp path unpin "$(address h2)" >/dev/null
	check_eq "ib_write_bw crosses the spine that a pin names, whatever rdma_cm's label" \
		$'0 1\n1 0' "$(printf '%s\n' "${loads[@]}" | sort)"
}

# test_ring ACTUATOR
test_ring()
{
	check "$1: the plan has the guarantee" wait_for 120 \
		says h0 'any(..; objects | .guarantee and .max_link_load == 1)' job show ring
	check_eq "$1: each link carries one of the ring's flows" '1 1 1 1 1 1 1 1' \
		"$(flows 's*' 's*' hosts_each send_to_next)"
	check "$1: and each host has steered" hosts_each has_steered
}

has_steered()
{
	says "$1" '.devices[0].counters.steered > 0' status
}

check_eq 'each host runs a kernel of its own' 4 \
	"$(on_all cat /proc/sys/kernel/random/boot_id | sort -u | wc -l)"
note "$(on_all 'uname -nr' | sort)"
check 'the service has started by itself, and found the NIC that came later' \
	wait_for 120 on_all 'systemctl is-active rocemp && rocemp status --dev eth0'
on_all systemctl stop rocemp
check 'rping works without rocemp' pair h0 h3 'rping -s -C 5' 'rping -c -C 5 -V -a'

on_all "install -d -o nobody ${METRICS%/*}"
check 'the service starts' configure label || exit
check "it loads the module that DKMS installed" \
	on_all 'test -d /sys/module/rocemp && modinfo -n rocemp | grep updates/dkms'
# shellcheck disable=SC2016 # for the guest
check 'the agent is confined' on h0 'pid=$(systemctl show -P MainPID rocemp) &&
	grep "^Seccomp:.2" /proc/$pid/status && touch /etc/free && ! touch /proc/$pid/root/etc/confined'
check 'the doctor finds no problem' on_all rocemp doctor

check 'the hosts add a job' on_all "printf '%s\n' ${RING[*]} >hosts &&" \
	rocemp job add ring --hosts hosts --pattern ring
test_ring label
test_pins
check 'rping works with it' pair h0 h2 'rping -s -C 5' 'rping -c -C 5 -V -a'

check 'the service restarts with another actuator, and keeps the job' configure packet
test_ring packet
check 'a reload applies a tunable' on h0 "echo 'link_hold_ms = 4791'" \
	'>>/etc/rocemp/rocemp.conf && systemctl reload rocemp && rocemp get link_hold_ms | grep 4791'
check "the agent writes to node exporter's directory" on h0 grep ^rocemp_rules $METRICS
on h0 systemctl kill -s KILL rocemp
check 'systemd restarts a killed agent, which takes over' \
	wait_for 120 says h0 '.devices[0].rules > 0' status

check 'a purge leaves no service, module or configuration' on h0 \
	'DEBIAN_FRONTEND=noninteractive dpkg --purge --no-triggers rocemp rocemp-dkms &&
	! systemctl is-active rocemp && ! modinfo -n rocemp && test ! -e /etc/rocemp &&
	test ! -e /run/rocemp && test ! -d /sys/module/rocemp'
