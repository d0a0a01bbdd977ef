# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# For benchmarks and tests of the live policies.

# shellcheck source=scripts/lib/rings.sh
source "${BASH_SOURCE[0]%/*}/rings.sh"

# policies_start [AGENT-OPTION...]: new agents, which know nothing of the fabric.
# shellcheck disable=SC2120 # the options are optional
policies_start()
{
	[[ -d /sys/module/rocemp ]] || insmod "$ROCEMP_KO" || return
	agents_start --actuator packet "$@"
}

policies_random_flowlets()
{
	agents_run set flowlet_random 1 && agents_run set policy flowlet
}

# policies_await_probes SECONDS PATHS: until each host probes that many paths to each of its peers.
policies_await_probes()
{
	local host status deadline=$((SECONDS + $1))

	for host in "${!AGENT_PIDS[@]}"; do
		while status=$(agent_run "$host" -j status) || return; do
			[[ $status =~ \"([0-9]+)\ of\ ([0-9]+)\ peers\ answer ]] &&
				[[ ${BASH_REMATCH[1]} == "${BASH_REMATCH[2]}" &&
					$status == *"\"probed_paths\": $((BASH_REMATCH[2] * $2))"[,\}]* ]] && break
			[[ $status != *'peer beyond this leaf'* ]] || break
			((SECONDS < deadline)) || { echo "h$host does not probe every path" >&2 && return 1; }
			sleep 2
		done
	done
}

# policies_counter NAME: summed over the agents.
policies_counter()
{
	agents_run -j status | jq -s "map(.devices[].counters.$1) | add"
}
