# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# An agent for each of the fabric's hosts. Host N's directory is $AGENTS/N, and its log $AGENTS/N.log.

AGENTS=/run/agents
AGENT_READY_SECONDS=30
AGENT_PIDS=()

# shellcheck source=scripts/lib/fabric.sh
source "${BASH_SOURCE[0]%/*}/fabric.sh"

# agent_run HOST ARGUMENT...: rocemp, as that host's operator would run it.
agent_run()
{
	rocemp --run-dir "$AGENTS/$1" "${@:2}"
}

# With --etcd an agent loads libcurl, and would wait for each new page of it while the guest's clock races.
agents_read_libcurl()
{
	local libraries

	[[ ! -e /run/libcurl-read ]] || return 0
	mapfile -t libraries < <(ldd /usr/bin/curl | grep -o '/[^ ]*')
	cat "${libraries[@]}" >/dev/null && : >/run/libcurl-read
}

# standin_take HOST: makes the host's device pass for an mlx5, in a guest that has the stand-in. The
# module finds that out from the first QP.
standin_take()
{
	[[ -d /sys/module/mlx5_core ]] || insmod "$ROCEMP_STANDIN_KO" || return
	rocemp-qp-cycle "rxe$1" "$(fabric_gid "$1")" 1 time >/dev/null
}

# agent_spawn HOST [AGENT-OPTION...]: loads the module too, if the options name the label actuator.
agent_spawn()
{
	[[ " ${*:2} " != *[\ =]label\ * || -d /sys/module/rocemp ]] || insmod "$ROCEMP_KO" || return
	[[ -z ${ROCEMP_STANDIN_KO:-} ]] || standin_take "$1" || return
	[[ " ${*:2} " != *' --etcd '* ]] || agents_read_libcurl || return
	[[ -d $AGENTS/$1 ]] || mkdir -p "$AGENTS/$1"
	rocemp --run-dir "$AGENTS/$1" agent --dev "$(fabric_dev "$1")" "${@:2}" &>>"$AGENTS/$1.log" &
	AGENT_PIDS[$1]=$!
}

agent_await()
{
	local deadline=$((SECONDS + AGENT_READY_SECONDS))

	until agent_run "$1" status &>/dev/null; do
		if ((SECONDS > deadline)) || ! kill -0 "${AGENT_PIDS[$1]}" 2>/dev/null; then
			echo "the agent on h$1 did not become ready; its log ends:" >&2
			tail -n 5 "$AGENTS/$1.log" >&2
			return 1
		fi
		sleep 0.1
	done
}

# agent_start HOST [AGENT-OPTION...]: returns once it is ready.
agent_start()
{
	agent_spawn "$@" && agent_await "$1"
}

# agent_stop HOST [SIGNAL]: gives the agent's exit status.
agent_stop()
{
	local pid=${AGENT_PIDS[$1]}

	unset "AGENT_PIDS[$1]"
	kill "-${2:-TERM}" "$pid"
	wait "$pid"
}

# agents_start [AGENT-OPTION...], on every host.
agents_start()
{
	local host count

	count=$(fabric_hosts) || return
	for ((host = 0; host < count; host++)); do
		agent_spawn "$host" "$@" || return
	done
	for ((host = 0; host < count; host++)); do
		agent_await "$host" || return
	done
}

# agents_run ARGUMENT...: at once on every host that has an agent. Prints their output in order of
# host, and fails if any of them does.
agents_run()
{
	local host pids=() outputs=() status=0

	for host in "${!AGENT_PIDS[@]}"; do
		agent_run "$host" "$@" >"$AGENTS/$host.out" &
		pids[host]=$!
		outputs+=("$AGENTS/$host.out")
	done
	for host in "${!pids[@]}"; do
		wait "${pids[host]}" || { echo "'rocemp $*' failed on h$host" >&2 && status=1; }
	done
	cat /dev/null "${outputs[@]}"
	return $status
}

# Fails if an agent had died, or does not end cleanly.
agents_stop()
{
	local host status=0

	for host in "${!AGENT_PIDS[@]}"; do
		agent_stop "$host" || { tail -n 5 "$AGENTS/$host.log" >&2 && status=1; }
	done
	return $status
}

# agents_hosts_file HOST...: prints a hosts file with that order of ranks.
agents_hosts_file()
{
	local host

	for host; do
		fabric_addr "$host" || return
	done
}

# agents_settled: whether every agent has the cluster's plan for all that it has told etcd.
agents_settled()
{
	agents_run -j cluster show | jq -es 'length > 0 and all(.settled and (.awaits_quiet | not))'
}
