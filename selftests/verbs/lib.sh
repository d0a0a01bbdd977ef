# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# For tests of librocemp-verbs.so on the stand-in device. Each runs in namespaces of its own, with
# an agent on a link that leads nowhere.

if [[ ! -v VERBS_TEST_INSIDE ]] && unshare --net --map-root-user true 2>/dev/null; then
	VERBS_TEST_INSIDE=1 exec unshare --net --map-root-user "$0" "$@"
fi

# shellcheck source=selftests/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

PATH=$PATH:/usr/sbin
STANDINS=$ROCEMP_ROOT/build/verbs
PEER=192.0.2.2
RUN=$TEST_TMP/run

[[ -v VERBS_TEST_INSIDE ]] || skip_all 'user namespaces are not allowed'
ip link add near up type veth peer name far || skip_all 'the kernel has no veth'
ip link set far up
ip address add 192.0.2.1/24 dev near

agent()
{
	rocemp --run-dir "$RUN" "$@"
}

agent_start()
{
	spawn rocemp --run-dir "$RUN" agent --dev near --actuator verbs --policy static \
		2>>"$TEST_TMP/agent.log"
	agent_pid=$!
	wait_for 60 agent set idle_packets 0 >/dev/null || exit
}

agent_kill()
{
	kill -KILL "$agent_pid"
	wait "$agent_pid" 2>/dev/null
}

pin()
{
	agent path pin $PEER "$1" >/dev/null
}

# agent_says COMMAND FILTER: whether the filter gives true. Prints the answer if not.
agent_says()
{
	local answer

	answer=$(agent -j "$1") && jq -en "input | $2" <<<"$answer" >/dev/null || ! echo "$answer"
}

# client_start PROVIDER|'' [RUN-OPTION...]: in place of any other.
client_start()
{
	client_stop
	coproc CLIENT {
		exec rocemp --run-dir "$RUN" run --wait-ms 20000 "${@:2}" -- "$STANDINS/client" \
			${1:+"$STANDINS/$1"} 2>>"$TEST_TMP/client.log"
	}
	client_pid=$!
	exec {client_in}>&"${CLIENT[1]}" {client_out}<&"${CLIENT[0]}"
}

client_stop()
{
	[[ ${client_pid:-} ]] || return 0
	kill "$client_pid"
	wait "$client_pid" 2>/dev/null
	exec {client_in}>&- {client_out}<&-
	client_pid=''
}

# client 'WORD NUMBER'...: prints the answers. See client.c.
client()
{
	local command answer

	for command; do
		echo "$command" >&"$client_in"
		read -r -t 60 answer <&"$client_out" || return
		[[ ! $answer ]] || echo "$answer"
	done
}

# client_says 'WORD NUMBER' ANSWER
client_says()
{
	local answer

	answer=$(client "$1")
	[[ $answer == "$2" ]] || ! echo "$answer"
}
