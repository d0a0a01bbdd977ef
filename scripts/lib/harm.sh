# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash disable=SC2034 # the cases use these variables
# How scripts/bench harm sets rocemp beside ECMP.
#
# A layout is a choice of hosts and ranks, with its jobs and its fault. A start is one run of the traffic
# in a layout, on new QPs. Each QP has a flow label that follows from the layout and the start, so ECMP
# gets the same ports on both sides: where rocemp steers nothing, chance makes no difference.
#
# The functions that a case supplies see the variables q (busy QPs a peer), layout and draw.

# shellcheck source=scripts/lib/policies.sh
source "${BASH_SOURCE[0]%/*}/policies.sh"
# shellcheck source=scripts/lib/rails.sh
source "${BASH_SOURCE[0]%/*}/rails.sh"
# shellcheck source=scripts/lib/verbs.sh
source "${BASH_SOURCE[0]%/*}/verbs.sh"

HARM=/run/harm

# What a case may change. These four arrays are indexed by q, and layouts are multiplied by --runs.
QPS=(1 4 16) TARGETS=() LAYOUTS=() STARTS=()
AGENTS_START=(agents_start --actuator label)
# The name of a row is "SITUATION ACTUATOR, q QP: WHAT".
SITUATION='' ACTUATOR=label WHAT=''
MEASURE=harm_measure
# Further options of rocemp-load.
LOAD=()
# Whether the agents see the traffic once before it is judged.
FIRST_START=''
# A line "FROM TO" for each flow, in host numbers.
FLOWS=''

declare -A HARM_JOBS=() HARM_SPINES=()

# harm_begin TOPOLOGY
harm_begin()
{
	[[ ! ${BENCH_OPTION[qps]} ]] || IFS=, read -ra QPS <<<"${BENCH_OPTION[qps]}"
	mkdir $HARM
	if [[ $1 == *+rails* ]]; then
		rails_create "$1" --icmp-limit "$BENCH_ICMP_LIMIT"
	else
		bench_fabric "$1"
	fi
}

# harm_target SHARE, for every q.
harm_target()
{
	local q

	for q in "${QPS[@]}"; do
		TARGETS[q]=$1
	done
}

# For a case that leaves nothing to chance: one start for every two runs.
harm_once()
{
	local q

	for q in "${QPS[@]}"; do
		LAYOUTS[q]=0.5 STARTS[q]=1
	done
}

# harm_cross [HOSTS]: shuffles the hosts into RING, so that it alternates between their two halves.
harm_cross()
{
	local half=$((${1:-$(fabric_hosts)} / 2)) first rank crossed=()

	ring_order $((2 * layout)) $half
	first=("${RING[@]}")
	ring_order $((2 * layout + 1)) $half
	for rank in "${!first[@]}"; do
		crossed+=("${first[rank]}" $((half + RING[rank])))
	done
	RING=("${crossed[@]}")
}

# harm_ring HOST...: prints the flows of a ring.
harm_ring()
{
	local hosts=("$@") rank

	for rank in "${!hosts[@]}"; do
		echo "${hosts[rank]} ${hosts[(rank + 1) % $#]}"
	done
}

# harm_on 'HOST...' ARGUMENT...: runs rocemp at once on those of the hosts that have an agent.
harm_on()
{
	local host pids=()

	for host in $1; do
		[[ ! -v AGENT_PIDS[host] ]] || pids[host]=1
	done
	local AGENT_PIDS=()

	for host in "${!pids[@]}"; do
		AGENT_PIDS[host]=1
	done
	agents_run "${@:2}" >/dev/null
}

# harm_job NAME 'HOST...' JOB-OPTION...: the job lasts as long as the layout.
harm_job()
{
	HARM_JOBS[$1]=$2
	harm_on "$2" job add "$1" "${@:3}"
}

# harm_ring_job NAME HOST...
harm_ring_job()
{
	agents_hosts_file "${@:2}" >$HARM/hosts
	harm_job "$1" "${*:2}" --hosts $HARM/hosts --pattern ring
}

# harm_flows_job NAME LINES: the lines are those of a flows file, but in host numbers.
harm_flows_job()
{
	local host from to rest addresses=()

	for host in "${RING[@]}"; do
		addresses[host]=$(fabric_addr "$host")
	done
	while read -r from to rest; do
		echo "${addresses[from]} ${addresses[to]} $rest"
	done <<<"$2" >$HARM/listed
	harm_job "$1" "${RING[*]}" --flows $HARM/listed
}

harm_delete_jobs()
{
	local name

	for name in "${!HARM_JOBS[@]}"; do
		harm_on "${HARM_JOBS[$name]}" job del "$name"
	done
	HARM_JOBS=()
}

# Leaves nothing of the agents, whatever state they are in.
harm_remove_agents()
{
	local host hook

	for host in "${!AGENT_PIDS[@]}"; do
		agent_stop "$host" KILL 2>/dev/null || true
	done
	for ((host = $(fabric_hosts) - 1; host >= 0; host--)); do
		ip link set "h$host" xdpgeneric off
		for hook in ingress egress; do
			tc filter del dev "h$host" $hook 2>/dev/null || true
		done
	done
	[[ ! -d /sys/module/rocemp ]] || rmmod rocemp
	rm -rf "${AGENTS:?}"
	HARM_JOBS=()
}

harm_new_agents()
{
	harm_remove_agents
	"${AGENTS_START[@]}"
}

# harm_load [--bytes N] LOAD-OPTION...: runs FLOWS, under $LAUNCHER if that is set. A flow has 128 KiB
# in flight: the hosts share a CPU, and with more the last of them would start late.
harm_load()
{
	local bytes=1 message=$((q <= 4 ? 16384 : 4096))

	[[ ${1:-} != --bytes ]] || { bytes=$2 && shift 2; }
	${LAUNCHER:-} rocemp-load --flows - --qps "$q" --own-labels --label $((layout * 1000 + draw)) \
		--message $message --depth $((q <= 4 ? 8 / q : 2)) --ack-timeout 22 "${LOAD[@]}" "$@" \
		<<<"${FLOWS//$'\n'/ $bytes$'\n'} $bytes"
}

# harm_share LOAD-OPTION...: prints the slowest flow's share in one round. A packet that is lost or
# out of order fails the case. It does without jq, which takes longer to start than most starts take.
harm_share()
{
	local head

	harm_load "$@" >$HARM/report
	read -rn 400 head <$HARM/report
	[[ $head =~ \"counters\":\{[^1-9}]*\}.*\"slowest\":([^,]+), ]] || die "$BENCH_CASE: not loss-free: $head"
	echo "${BASH_REMATCH[1]}"
}

# A start that only has to match ECMP's is short, so that there can be many. One with a target must be
# longer: flows that share links lose about 75 ms to their start and end, however evenly they are spread.
harm_measure()
{
	if [[ ! ${TARGETS[q]:-}${BENCH_OPTION[bytes]} ]]; then
		harm_share --bytes $((q < 16 ? 131072 : 262144))
	elif ((q < 16)); then
		harm_share --bytes "${BENCH_OPTION[bytes]:-524288}"
	else
		# With an ACK for every packet, a perfect plan would get only 0.96.
		harm_share --bytes "${BENCH_OPTION[bytes]:-2097152}" --message 8192 --depth 1
	fi
}

# Sets spine to the one that carries most of the layout's traffic under rocemp, and to the same for ECMP.
harm_pick_spine()
{
	local before key="$SITUATION $q $layout"

	if ((${#AGENT_PIDS[@]})); then
		before=$(fabric_counters "s1.${RING[0]}" 's2.*')
		harm_load --bytes 262144 >/dev/null
		HARM_SPINES[$key]=$(paste <(echo "$before") <(fabric_counters "s1.${RING[0]}" 's2.*') |
			awk '$9 - $4 > most { most = $9 - $4; spine = $2 } END { print spine }')
	fi
	spine=${HARM_SPINES[$key]}
}

# Whether each port that the first two ranks list for each other leads to the spine that they list with it.
harm_ports_are_true()
{
	local rank host peer paths port hop route leaf

	for rank in 0 1; do
		host=$(fabric_addr "${RING[rank]}") peer=$(fabric_addr "${RING[1 - rank]}") leaf=s1.$rank
		paths=$(agent_run "${RING[rank]}" -j path show "$peer" | jq -r '.[] | "\(.port) \(.hops[1])"')
		[[ $paths ]] || return
		while read -r port hop; do
			route=$(ip -n "$leaf" route get "$peer" from "$host" iif "h${RING[rank]}-0" \
				ipproto udp sport "$port" dport 4791)
			[[ $route == *"via $hop "* ]] || { sleep 5 && return 1; }
		done <<<"$paths"
	done
}

# harm_layout WHO SCENE HINT FAULT MEND
harm_layout()
{
	local title="$SITUATION$1, $q QP${WHAT:+: $WHAT}" target='' draw=0 spine starts

	starts=${STARTS[q]:-$((${#TARGETS[q]} ? 2 : q < 16 ? 6 : 3))}
	"$2"
	if [[ $1 != ECMP ]]; then
		target=${TARGETS[q]:-}
		bench_against "${SITUATION}ECMP, $q QP${WHAT:+: $WHAT}" "$title"
		"$3"
	fi
	"$4"
	if [[ $FIRST_START && $1 != ECMP ]]; then
		harm_load --bytes 524288 --rounds 4 --gap 1 >$HARM/report
		bench_record "$title, first start" "$(bench_json '.rounds[0].slowest' $HARM/report)"
		sleep 2
	fi
	for ((draw = 1; draw <= starts; draw++)); do
		bench_record "$title" "$("$MEASURE")" "$target"
	done
	"$5"
	harm_delete_jobs
}

# harm_side WHO SCENE HINT FAULT MEND
harm_side()
{
	local q layout layouts

	for q in "${QPS[@]}"; do
		layouts=$(bench_calc "int(${LAYOUTS[q]:-1} * $BENCH_RUNS + 0.5)")
		for ((layout = 1; layout <= layouts; layout++)); do
			harm_layout "$@"
		done
	done
}

# harm_compare SCENE HINT [FAULT [MEND]]: each is a function. SCENE sets FLOWS and RING, HINT adds jobs,
# FAULT comes before the starts and MEND after them. rocemp goes first, as a fault may depend on its plan.
harm_compare()
{
	"${AGENTS_START[@]}"
	harm_side "$ACTUATOR" "$1" "$2" "${3:-:}" "${4:-:}"
	agents_stop
	harm_remove_agents
	harm_side ECMP "$1" "$2" "${3:-:}" "${4:-:}"
}
