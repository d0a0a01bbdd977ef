# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# For guest tests that run agents. Sourced in place of lib.sh.

# shellcheck source=selftests/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
# shellcheck source=scripts/lib/agents.sh
source "$ROCEMP_ROOT/scripts/lib/agents.sh"

# shellcheck disable=SC2034 # for the tests
HOSTS=$TEST_TMP/hosts

defer eval '[[ ! -d /sys/module/rocemp ]] || rmmod rocemp'

# holds FILTER COMMAND...: the command succeeds, and the jq FILTER is true of its output.
holds()
{
	local json

	json=$("${@:2}") || { echo "$json" && return 1; }
	jq -en "input | $1" <<<"$json" >/dev/null || { echo "$json" && return 1; }
}

# agent_says HOST FILTER ARGUMENT...
agent_says()
{
	holds "$2" agent_run "$1" -j "${@:3}"
}

# agent_prints HOST REGEX ARGUMENT...: for polling, since jq is slow to start in a guest.
agent_prints()
{
	local json

	json=$(agent_run "$1" -j "${@:3}")
	echo "$json"
	[[ $json =~ $2 ]]
}

# carries FILTER LOAD-OPTION...: the data arrives whole, once and in order, and FILTER is true.
carries()
{
	holds ".ok and all(.counters[]; . == 0) and ($1)" rocemp-load "${@:2}"
}

# most_flows BYTES COMMAND...: runs it, and prints the most flows of BYTES on any link between
# switches, as the switches counted them.
most_flows()
{
	local before

	before=$(fabric_counters) && "${@:2}" >&2 || return
	awk -v bytes="$1" 'NR == FNR { before[$1, $2, $3] = $4; next }
		$1 ~ /^s/ && $2 ~ /^s/ && $4 - before[$1, $2, $3] > most { most = $4 - before[$1, $2, $3] }
		END { print int(most / bytes + 0.3) }' <(echo "$before") <(fabric_counters)
}
