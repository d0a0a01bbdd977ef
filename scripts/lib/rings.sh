# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Rings with their ranks scattered over the fabric, as a batch scheduler leaves them.

RING_HOSTS=/run/ring.hosts

# shellcheck source=scripts/lib/agents.sh
source "${BASH_SOURCE[0]%/*}/agents.sh"

# ring_order SEED COUNT: puts the numbers below COUNT in the array RING. It has its own generator,
# because $RANDOM differs between versions of bash.
ring_order()
{
	local state=$(($1 * 2654435761 % 2147483647)) count=$2 i j

	RING=()
	for ((i = 0; i < count; i++)); do
		state=$((state * 48271 % 2147483647))
		j=$((state % (i + 1)))
		RING[i]=${RING[j]:-}
		RING[j]=$i
	done
}

# ring_shuffle SEED: puts all the hosts in RING, and their addresses in $RING_HOSTS.
ring_shuffle()
{
	ring_order "$1" "$(fabric_hosts)"
	agents_hosts_file "${RING[@]}" >$RING_HOSTS
}

# ring_steered JOB-OPTIONS COMMAND...: runs the command while all agents have the ring as a job.
ring_steered()
{
	# shellcheck disable=SC2086 # the options are words
	agents_run job add ring --hosts $RING_HOSTS --pattern ring $1 >/dev/null || return
	# In a list with && or ||, the command would run without the caller's "set -e".
	"${@:2}"
	agents_run job del ring >/dev/null
}

# ring_model TOPOLOGY FIELD [PLAN-OPTION...]: what the offline planner says of the ring.
ring_model()
{
	printf '%s\n' "${RING[@]}" >$RING_HOSTS.numbers
	rocemp -j plan --topology "$1" --pattern ring --hosts $RING_HOSTS.numbers --summary "${@:3}" |
		jq -en "input | .$2"
}
