# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# The frame of a benchmark on real traffic. The script defines a function case_NAME for each case,
# and ends with: bench_main 'WHAT ITS FIGURE IS' 'NAME...' "$@"
#
# Each case runs in a guest of its own, under "set -e", and calls bench_record for each result.
set -euo pipefail
shopt -s inherit_errexit

DIE_STATUS=2
# shellcheck source=scripts/lib/common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"
# shellcheck source=scripts/lib/agents.sh
source "$ROCEMP_ROOT/scripts/lib/agents.sh"
# shellcheck source=scripts/lib/jobs.sh
source "$ROCEMP_ROOT/scripts/lib/jobs.sh"

# How often a case repeats its measurements, each time with another seed.
BENCH_RUNS=12
# Of the host's time, for one case.
BENCH_TIMEOUT=3600
# A jq filter that passes on the results of a run, unless it sent a packet twice or out of order.
BENCH_LOSS_FREE='if any(.counters[]; . > 0) then error("not loss-free: \(.counters)") else . end'
BENCH_ICMP_LIMIT=on
# Cases that need no guest. They run as root, in namespaces of their own.
BENCH_NATIVE=''
# How far a row's mean may lie under that of its baseline.
BENCH_SLACK=0
# The script's own options, with their defaults: --NAME VALUE sets BENCH_OPTION[NAME].
declare -A BENCH_OPTION=()
# Beside those that every guest holds in memory, the programs that cases run.
BENCH_TOOLS=(bash cut env head join mkdir paste rdma seq sort tail)
# Other files that they need.
BENCH_FILES=()

# A script redefines this to get what its guests need. It runs once, on the machine.
bench_prepare()
{
	:
}

# A script that has options of its own redefines this to refuse bad values.
bench_check_options()
{
	:
}

# bench_record ROW VALUE [MIN [MAX]]: the values of one row are summarised together. Those of rows
# with a MIN make the figure, which is the least of them.
bench_record()
{
	[[ $2 ]] || die "$BENCH_CASE: no value for '$1'"
	printf '{"case":"%s","row":"%s","value":%s,"min":%s,"max":%s}\n' \
		"$BENCH_CASE" "$1" "$2" "${3:-null}" "${4:-null}" >>"$BENCH_RECORDS"
	[[ ! $BENCH_VERBOSE ]] || say "$BENCH_CASE: $1: $2"
}

# bench_against BASELINE ROW...: each of the rows misses if its mean is under the baseline's, whatever
# its own target.
bench_against()
{
	local row

	for row in "${@:2}"; do
		printf '{"case":"%s","row":"%s","baseline":"%s","slack":%s}\n' \
			"$BENCH_CASE" "$row" "$1" "$BENCH_SLACK"
	done >>"$BENCH_RECORDS"
}

# bench_json FILTER [FILE...]: prints the jq FILTER of the input, and fails if there is none.
bench_json()
{
	jq -en "input | $1" "${@:2}"
}

# bench_fabric TOPOLOGY [FABRIC-OPTION...]
bench_fabric()
{
	fabric_create --icmp-limit "$BENCH_ICMP_LIMIT" --topology "$@"
}

# bench_load FILTER LOAD-OPTION...: prints the jq FILTER of a run on a loss-free fabric. A packet
# sent twice would slow a baseline and flatter rocemp, so that fails the run, as disorder does.
bench_load()
{
	rocemp-load --rate "$(fabric_rate)" "${@:2}" | bench_json "$BENCH_LOSS_FREE | $1"
}

# bench_await SECONDS COMMAND...: until it succeeds, or else the case breaks off.
bench_await()
{
	local deadline=$((SECONDS + $1))

	until "${@:2}"; do
		((SECONDS < deadline)) || die "$BENCH_CASE: no success in $1 s from: ${*:2}"
		sleep 0.25
	done
}

# bench_calc AWK-EXPRESSION
bench_calc()
{
	awk "BEGIN { print $1 }"
}

bench_parse()
{
	local known=$1

	shift
	while (($#)); do
		case $1 in
		-h | --help) usage "$(bench_usage)" ;;
		--json) json=1 ;;
		-v | --verbose) BENCH_VERBOSE=1 ;;
		--runs) BENCH_RUNS=${2:-} && shift ;;
		--icmp-limit) BENCH_ICMP_LIMIT=${2:-} && shift ;;
		--standin) testbed+=(--standin) ;;
		--kernel) testbed+=(--kernel "${2:-}") && shift ;;
		--in-guest) BENCH_CASE=${2:-} && shift ;;
		--?*)
			[[ -v BENCH_OPTION[${1#--}] ]] || die "no option '$1'; see --help"
			BENCH_OPTION[${1#--}]=${2:-} && shift
			;;
		*)
			[[ $1 != *' '* && " $known " == *" $1 "* ]] || die "no case '$1'; choose from: $known"
			cases+=("$1")
			;;
		esac
		shift || die "the last option needs a value; see --help"
	done
	[[ $BENCH_RUNS =~ ^[1-9][0-9]{0,3}$ ]] || die "runs '$BENCH_RUNS': give 1 to 9999"
	[[ $BENCH_ICMP_LIMIT =~ ^(on|off)$ ]] || die "icmp-limit '$BENCH_ICMP_LIMIT': give on or off"
	bench_check_options
	((${#cases[@]})) || read -ra cases <<<"$known"
}

bench_usage()
{
	cat <<-END
		  --json            print JSON
		  --runs N          repetitions ($BENCH_RUNS)
		  --kernel 6.1      instead of 6.12
		  --standin         steer through the stand-in for mlx5's firmware
		  --icmp-limit off  switches answer every trace, which shortens the run
		  -v, --verbose     print each result as it comes

		JOBS is the number of cases that run at once (one a core).
	END
}

bench_case_boot()
{
	local place=("$ROCEMP_ROOT/scripts/testbed" "${testbed[@]}" --timeout "$BENCH_TIMEOUT" --out "$work/$1" --)
	local name options=(--runs "$BENCH_RUNS" --icmp-limit "$BENCH_ICMP_LIMIT")

	for name in "${!BENCH_OPTION[@]}"; do
		options+=("--$name" "${BENCH_OPTION[$name]}")
	done
	[[ " $BENCH_NATIVE " != *" $1 "* ]] || place=(env "TESTBED_OUT=$work/$1" unshare --net --mount)
	say "running $1"
	"${place[@]}" "$(realpath "$0")" --in-guest "$1" "${options[@]}" ${BENCH_VERBOSE:+-v} >&2 ||
		echo "$1" >>"$work/broken"
}

# A guest's clock races while a process waits for one of the machine's files, and the more so the busier
# the machine is. A case therefore reads its tools before it starts, and keeps its records in memory.
bench_case_run()
{
	local tools status

	BENCH_RECORDS=$TESTBED_OUT/records
	if [[ -d /run/testbed ]]; then
		BENCH_RECORDS=/run/records
		mapfile -t tools < <(type -P "${BENCH_TOOLS[@]}")
		cat "${tools[@]}" "${BENCH_FILES[@]}" >/dev/null
	fi
	: >"$BENCH_RECORDS"
	# A subshell whose status is tested would lose "set -e".
	set +e
	(
		set -e
		"case_${BENCH_CASE//-/_}"
	)
	status=$?
	[[ ! -d /run/testbed ]] || cat "$BENCH_RECORDS" >"$TESTBED_OUT/records" || status=$?
	exit $status
}

bench_main()
{
	local what=$1 json='' cases=() testbed=() name summary

	BENCH_CASE='' BENCH_VERBOSE=''
	bench_parse "${@:2}"
	[[ ! $BENCH_CASE ]] || bench_case_run
	[[ $BENCH_ICMP_LIMIT == on ]] || what+=', with no ICMP limit'
	bench_prepare
	work=$(mktemp -d -t rocemp-bench.XXXXXX)
	trap 'rm -rf "$work"' EXIT
	: >"$work/broken"
	for name in "${cases[@]}"; do
		mkdir -p "$work/$name" && : >"$work/$name/records"
		jobs_start bench_case_boot "$name"
	done
	wait
	summary=$(cd "$work" && jq -s -L "$ROCEMP_ROOT/scripts/lib" --arg name "${0##*/}" --arg what "$what" \
		--rawfile broken broken --arg icmp_limit "$BENCH_ICMP_LIMIT" \
		'include "bench"; summary($name; $what; $broken) + {$icmp_limit}' \
		"${cases[@]/%//records}")
	if [[ $json ]]; then
		jq -c . <<<"$summary"
	else
		jq -r -L "$ROCEMP_ROOT/scripts/lib" 'include "bench"; table' <<<"$summary"
	fi
	bench_json .ok <<<"$summary" >/dev/null
}
