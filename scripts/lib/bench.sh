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

# A script redefines this to get what its guests need. It runs once, on the machine.
bench_prepare()
{
	:
}

# bench_record ROW VALUE [MIN [MAX]]: the values of one row are summarised together. Those of rows
# with a MIN make the figure, which is the least of them.
bench_record()
{
	[[ $2 ]] || die "$BENCH_CASE: no value for '$1'"
	printf '{"case":"%s","row":"%s","value":%s,"min":%s,"max":%s}\n' \
		"$BENCH_CASE" "$1" "$2" "${3:-null}" "${4:-null}" >>"$TESTBED_OUT/records"
	[[ ! $BENCH_VERBOSE ]] || say "$BENCH_CASE: $1: $2"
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
	rocemp-load --rate "$(fabric_rate)" "${@:2}" |
		jq -e "$BENCH_LOSS_FREE | $1"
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
		--kernel) testbed+=(--kernel "${2:-}") && shift ;;
		--in-guest) BENCH_CASE=${2:-} && shift ;;
		*)
			[[ $1 != *' '* && " $known " == *" $1 "* ]] || die "no case '$1'; choose from: $known"
			cases+=("$1")
			;;
		esac
		shift || die "the last option needs a value; see --help"
	done
	[[ $BENCH_RUNS =~ ^[1-9][0-9]{0,3}$ ]] || die "runs '$BENCH_RUNS': give 1 to 9999"
	[[ $BENCH_ICMP_LIMIT =~ ^(on|off)$ ]] || die "icmp-limit '$BENCH_ICMP_LIMIT': give on or off"
	((${#cases[@]})) || read -ra cases <<<"$known"
}

bench_usage()
{
	cat <<-END
		  --json            print JSON
		  --runs N          repetitions ($BENCH_RUNS)
		  --kernel 6.1      instead of 6.12
		  --icmp-limit off  switches answer every trace, which shortens the run
		  -v, --verbose     print each result as it comes

		JOBS is the number of cases that run at once (one a core).
	END
}

bench_case_boot()
{
	local place=("$ROCEMP_ROOT/scripts/testbed" "${testbed[@]}" --timeout "$BENCH_TIMEOUT" --out "$work/$1" --)

	[[ " $BENCH_NATIVE " != *" $1 "* ]] || place=(env "TESTBED_OUT=$work/$1" unshare --net --mount)
	say "running $1"
	"${place[@]}" "$(realpath "$0")" --in-guest "$1" --runs "$BENCH_RUNS" --icmp-limit "$BENCH_ICMP_LIMIT" \
		${BENCH_VERBOSE:+-v} >&2 || echo "$1" >>"$work/broken"
}

bench_main()
{
	local json='' cases=() testbed=() name summary

	BENCH_CASE='' BENCH_VERBOSE=''
	bench_parse "${@:2}"
	if [[ $BENCH_CASE ]]; then
		"case_${BENCH_CASE//-/_}"
		exit
	fi
	bench_prepare
	work=$(mktemp -d -t rocemp-bench.XXXXXX)
	trap 'rm -rf "$work"' EXIT
	: >"$work/broken"
	for name in "${cases[@]}"; do
		mkdir -p "$work/$name" && : >"$work/$name/records"
		jobs_start bench_case_boot "$name"
	done
	wait
	summary=$(cd "$work" && jq -s -L "$ROCEMP_ROOT/scripts/lib" --arg name "${0##*/}" --arg what "$1" \
		--rawfile broken broken 'include "bench"; summary($name; $what; $broken)' \
		"${cases[@]/%//records}")
	if [[ $json ]]; then
		jq -c . <<<"$summary"
	else
		jq -r -L "$ROCEMP_ROOT/scripts/lib" 'include "bench"; table' <<<"$summary"
	fi
	jq -e .ok <<<"$summary" >/dev/null
}
