# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Sourced by every host and guest test. Prints TAP; the plan and the exit status follow at exit.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/lib/common.sh"
# shellcheck source=scripts/lib/fabric.sh
source "$ROCEMP_ROOT/scripts/lib/fabric.sh"

KSFT_SKIP=4
PATH=$ROCEMP_ROOT/build:$PATH
TEST_TMP=$(mktemp -d -t rocemp-test.XXXXXX) || exit

tap_count=0 tap_failed=0 tap_deferred=()

# jq reads these definitions from its home. With them, nothing is true of all of an empty list.
echo 'def all(items; condition): [items | condition | not] | length > 0 and (any | not);
	def all(condition): all(.[]; condition);' >"$TEST_TMP/.jq"

jq()
{
	HOME=$TEST_TMP command jq "$@"
}

# tap_result ok|'not ok' NAME [DIRECTIVE]
tap_result()
{
	echo "$1 $((++tap_count)) ${2//#/\\#}${3:+ # $3}"
}

# note TEXT...: a line for whoever reads the log.
note()
{
	local text="$*"

	echo "# ${text//$'\n'/$'\n'# }"
}

pass()
{
	tap_result ok "$1"
}

# fail NAME [WHY...]
fail()
{
	tap_failed=1
	tap_result 'not ok' "$1"
	(($# < 2)) || note "${@:2}"
	return 1
}

# skip NAME REASON
skip()
{
	tap_result ok "$1" "SKIP $2"
}

# skip_all REASON: before the first check.
skip_all()
{
	tap_skipped=$1
	exit $KSFT_SKIP
}

# check NAME COMMAND...: the command runs in this shell, and its output shows only if it fails.
check()
{
	local tap_log=$TEST_TMP/check.$tap_count

	if "${@:2}" >"$tap_log" 2>&1; then
		pass "$1"
	else
		fail "$1" "status $? from: ${*:2}"$'\n'"$(tail -n 40 "$tap_log")"
	fi
}

# check_eq NAME EXPECTED ACTUAL: two commands that both fail print the same, so EXPECTED must not be empty.
check_eq()
{
	if [[ ! $2 ]]; then
		fail "$1" 'the expected value is empty; to expect no output, use check_silent'
	elif [[ $2 == "$3" ]]; then
		pass "$1"
	else
		fail "$1" "expected: $2"$'\n'"     got: $3"
	fi
}

# check_silent NAME COMMAND...: the command succeeds, and prints nothing.
check_silent()
{
	check "$1" prints_nothing "${@:2}"
}

prints_nothing()
{
	local tap_text

	tap_text=$("$@") && [[ ! $tap_text ]] || ! echo "$tap_text"
}

# lacks REGEX COMMAND...: the command succeeds and prints something, in which nothing matches.
lacks()
{
	local tap_text

	tap_text=$("${@:2}") && [[ $tap_text && ! $tap_text =~ $1 ]] || ! echo "$tap_text"
}

# differ A B: neither is empty, and they are not the same.
differ()
{
	[[ $1 && $2 && $1 != "$2" ]]
}

# check_fails NAME REGEX COMMAND...: it must refuse, without a crash, and give the reason on stderr.
check_fails()
{
	local tap_log=$TEST_TMP/check.$tap_count tap_status=0

	"${@:3}" >/dev/null 2>"$tap_log" || tap_status=$?
	if ((tap_status > 0 && tap_status < 126)) && [[ $(<"$tap_log") =~ $2 ]]; then
		pass "$1"
	else
		fail "$1" "expected a refusal that matches: $2"$'\n'"got status $tap_status: $(<"$tap_log")"
	fi
}

# wait_for SECONDS COMMAND...: until it succeeds. Only its last try may print. The pauses grow,
# because each try is dear under emulation, while idle time there is free.
wait_for()
{
	local wait_left_ms=$(($1 * 1000)) wait_ms=20 wait_pause

	while ((wait_left_ms > 0)); do
		"${@:2}" &>/dev/null && return 0
		printf -v wait_pause %d.%03d $((wait_ms / 1000)) $((wait_ms % 1000))
		sleep "$wait_pause"
		wait_left_ms=$((wait_left_ms - wait_ms))
		wait_ms=$((wait_ms < 700 ? wait_ms * 3 / 2 : 1000))
	done
	"${@:2}"
}

# defer COMMAND...: runs at exit, the last one first, after background jobs have ended.
defer()
{
	tap_deferred=("${*@Q}" "${tap_deferred[@]}")
}

# spawn COMMAND...: in the background, as $!, until the test ends. It must not disturb the TAP.
spawn()
{
	"$@" >&2 &
}

# Prints a rocemp whose BPF object differs, in a line of the source that its debug data quotes.
another_build()
{
	LC_ALL=C sed 's/flow->retransmissions++;/++flow->retransmissions;/' "$ROCEMP_ROOT/build/rocemp"
}

tap_has_no_jobs()
{
	[[ -z $(jobs -pr) ]]
}

# shellcheck disable=SC2046 # one process a word
tap_stop_jobs()
{
	tap_has_no_jobs && return 0
	kill $(jobs -pr)
	wait_for 5 tap_has_no_jobs || kill -KILL $(jobs -pr)
	wait
} 2>/dev/null

tap_network_state()
{
	printf '%s\n' /sys/class/{net,infiniband}/* /run/netns/*
	ip -4 rule
	ip -6 rule
}

tap_network_is_as_found()
{
	diff <(echo "$tap_network") <(tap_network_state)
}

# In a trap, a bare "return" gives the status from before the trap: what this calls must avoid it.
tap_finish()
{
	local status=$? command

	set +e
	tap_stop_jobs
	for command in "${tap_deferred[@]}"; do
		eval "$command" >&2
	done
	if [[ -v tap_network ]]; then
		fabric_destroy || fail 'the fabric comes apart'
		wait_for 2 tap_network_is_as_found >&2 || fail 'leaves no device, namespace or rule'
	fi
	rm -rf "$TEST_TMP"
	if [[ -v tap_skipped ]] && ((!tap_count)); then
		echo "1..0 # SKIP $tap_skipped"
		exit $KSFT_SKIP
	fi
	((tap_failed || !status)) || fail 'runs to its end' "exit status $status"
	((tap_count)) || fail 'checks something'
	echo "1..$tap_count"
	exit $tap_failed
}

echo 'TAP version 13'
if [[ -d /run/testbed ]]; then
	# A test that starts in a fabric leaves it to its maker.
	[[ -d $FABRIC ]] || tap_network=$(tap_network_state)
elif [[ $(realpath "$0") == */selftests/guest/* ]]; then
	rmdir "$TEST_TMP"
	echo "1..0 # SKIP needs a guest: scripts/test $0"
	exit $KSFT_SKIP
fi
trap tap_finish EXIT
trap 'exit 143' TERM INT
