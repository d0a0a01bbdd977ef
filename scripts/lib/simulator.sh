# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# The devices that rocemp-sim-bridge expects. Only for a network and mount namespace of one's own.

# simulator_rails COUNT
simulator_rails()
{
	local rail

	sysctl -qew net.ipv6.conf.default.disable_ipv6=1 net.ipv4.conf.{all,default}.rp_filter=0
	for ((rail = 0; rail < $1; rail++)); do
		cat <<-END
			link add near$rail address 02:00:00:00:00:01 mtu 4200 up type veth peer name far$rail mtu 4200
			link set far$rail up
			address add 10.$((8 * rail)).0.2/24 dev near$rail
			neighbour add 10.$((8 * rail)).0.254 lladdr 02:00:00:00:00:02 dev near$rail
			route add 10.$((8 * rail)).0.0/13 via 10.$((8 * rail)).0.254
		END
	done | ip -batch -
}
