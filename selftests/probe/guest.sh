# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# For tests of what host 0 learns from its probes, on this fabric:
#
#	          / s2.0 \ / s1.1 - h1
#	h0 - s1.0         X
#	          \ s2.1 / \ s1.2 - h2

# shellcheck source=selftests/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"
# shellcheck source=scripts/lib/agents.sh
source "$ROCEMP_ROOT/scripts/lib/agents.sh"

# For notes from within a check.
exec 3>&1

# three_leaves [FABRIC-OPTION...]
three_leaves()
{
	fabric_create --topology 'leaf-spine(3,1,2)' --icmp-limit off "$@" || exit
	# A port's first fault adds a qdisc, which empties its queue. Do that before there is traffic.
	fabric_blackhole 's*' && fabric_heal || exit
}

# status_has HOST REGEX. These read text, because jq is slow to start under emulation.
status_has()
{
	local text

	text=$(agent_run "$1" status) && echo "$text" && [[ $text =~ $2 ]]
}

# Prints "NODE STATE" for the far end of each bad link, with "?" if that is in doubt.
named()
{
	local to state detail all=()

	while read -r _ _ _ to _ state _ detail; do
		[[ $detail != *'or another link'* ]] || state+='?'
		[[ $state =~ ^(STATE|ok|unknown)$ ]] || all+=("$(fabric_owner "$to") $state")
	done < <(agent_run 0 link show || echo '- - - - - unreadable')
	echo "${all[*]}"
}

names()
{
	[[ $(named) == "$1" ]] && return
	agent_run 0 link show
	status_has 0 .
	return 1
}

# comes_to_name SECONDS TEXT
comes_to_name()
{
	local start=$SECONDS

	while ((SECONDS - start < $1)); do
		[[ $(named) == "$2" ]] && note "after $((SECONDS - start)) s" >&3 && return
		sleep 1
	done
	names "$2"
}

# Heals the fabric, and has host 0 forget its losses.
start_afresh()
{
	fabric_heal && agent_run 0 set link_memory_ms 1000 && comes_to_name 20 '' &&
		sleep 3 && agent_run 0 set link_memory_ms 60000
}
