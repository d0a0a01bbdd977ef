# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Programs under librocemp-verbs.so. One process serves many hosts, so it is given all their agents.

VERBS_READY=/run/verbs.ready
VERBS_RESULT=/run/verbs.json
declare -gA VERBS_PORTS

# shellcheck source=scripts/lib/agents.sh
source "${BASH_SOURCE[0]%/*}/agents.sh"

verbs_run_dirs()
{
	local hosts=("${!AGENT_PIDS[@]}") IFS=:

	echo "${hosts[*]/#/$AGENTS/}"
}

# verbs_run COMMAND...
verbs_run()
{
	rocemp --run-dir "$(verbs_run_dirs)" run -- "$@"
}

# verbs_stream_start COMMAND...: a rocemp-load that streams, as $verbs_pid. Returns once it has
# connected.
verbs_stream_start()
{
	rm -f $VERBS_READY
	rocemp --run-dir "$(verbs_run_dirs)" run -- "$@" --rate "$(fabric_rate)" --duration 600 \
		--ready $VERBS_READY >$VERBS_RESULT &
	verbs_pid=$!
	until [[ -e $VERBS_READY ]]; do
		kill -0 $verbs_pid && sleep 0.1 || return
	done
}

# Fails unless every byte arrived intact. The result is then in $VERBS_RESULT.
verbs_stream_stop()
{
	kill "$verbs_pid"
	wait "$verbs_pid"
}

# verbs_learn HOST PEER: sets VERBS_PORTS[HOST, SPINE] to a port that takes that spine.
verbs_learn()
{
	local port hop

	while read -r port hop; do
		VERBS_PORTS[$1,$(fabric_owner "$hop")]=$port
	done < <(agent_run "$1" -j path show "$(fabric_addr "$2")" | jq -r '.[] | "\(.port) \(.hops[1])"')
}

# verbs_pin HOST PEER SPINE: after verbs_learn.
verbs_pin()
{
	agent_run "$1" path pin "$(fabric_addr "$2")" "${VERBS_PORTS[$1,$3]}" >/dev/null
}

# verbs_is_on HOST SPINE: whether a QP of that host has the spine's port. After verbs_learn.
verbs_is_on()
{
	[[ $(agent_run "$1" flow show) == *' steered '*" ${VERBS_PORTS[$1,$2]:?} "*' verbs '* ]]
}
