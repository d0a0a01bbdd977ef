# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Hosts with separate NICs. Each NIC is a host of the fabric; an agent goes by its first one.

# For each host, its NICs' numbers.
RAILS=()

# shellcheck source=scripts/lib/agents.sh
source "${BASH_SOURCE[0]%/*}/agents.sh"

# rails_list TOPOLOGY: fills RAILS.
rails_list()
{
	mapfile -t RAILS < <(rocemp topo --topology "$1" --rails | sed 's/.*=//; s/[h,]/ /g')
}

# rails_create TOPOLOGY [FABRIC-OPTION...]
rails_create()
{
	fabric_create --topology "$@" && rails_list "$1"
}

# rails_start [AGENT-OPTION...]: one agent for all the NICs of each host.
rails_start()
{
	local host nics nic devs

	for host in "${RAILS[@]}"; do
		read -ra nics <<<"${host//-/}"
		devs=()
		for nic in "${nics[@]:1}"; do
			devs+=(--dev "h$nic")
		done
		agent_spawn "${nics[0]}" "${devs[@]}" "$@" || return
	done
	for nic in "${!AGENT_PIDS[@]}"; do
		agent_await "$nic" || return
	done
}

# rails_hosts_file HOST...: prints a hosts file with that order of ranks.
rails_hosts_file()
{
	local host nic list

	for host; do
		list=''
		for nic in ${RAILS[host]}; do
			[[ $nic == - ]] || nic=$(fabric_addr "$nic") || return
			list+=,$nic
		done
		echo "host$host rails=${list#,}"
	done
}

# rails_ring_flows BYTES HOST...: prints a flows file for a ring on each rail.
rails_ring_flows()
{
	local hosts=("${@:2}") i rail from to

	for i in "${!hosts[@]}"; do
		read -ra from <<<"${RAILS[hosts[i]]}"
		read -ra to <<<"${RAILS[hosts[(i + 1) % ${#hosts[@]}]]}"
		for rail in "${!from[@]}"; do
			[[ "${from[rail]}${to[rail]}" == *-* ]] || echo "${from[rail]} ${to[rail]} $1"
		done
	done
}
