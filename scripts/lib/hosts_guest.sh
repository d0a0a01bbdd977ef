# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# shellcheck disable=SC2317 # the jobs call these
# What each guest of hosts.sh runs: the jobs that 'on' leaves in its output directory.

# shellcheck source=scripts/lib/fabric.sh
source "$ROCEMP_ROOT/scripts/lib/fabric.sh"
# shellcheck source=scripts/lib/hosts_install.sh
source "$ROCEMP_ROOT/scripts/lib/hosts_install.sh"

# switch_plug N: makes the fabric's own host N a wire to the guest on cable N. Prints the arguments
# of that guest's host_connect.
switch_plug()
{
	local mtu

	mtu=$(<"/sys/class/net/h$1/mtu")
	# While one device is being deleted, the list from which rdma looks up another may lack it.
	modprobe virtio_net && flock /run/plug.lock rdma link delete "rxe$1" &&
		ip link set "eth$1" mtu "$mtu" promisc on up &&
		tc -batch - <<-EOF || return
			qdisc add dev h$1 ingress
			qdisc add dev eth$1 ingress
			filter add dev h$1 ingress matchall action mirred egress redirect dev eth$1
			filter add dev eth$1 ingress matchall action mirred egress redirect dev h$1
		EOF
	echo "h$1 $(fabric_addr "$1") $(<"/sys/class/net/h$1/address") $mtu"
}

# host_connect NAME ADDRESS MAC MTU
host_connect()
{
	echo "$1" >/proc/sys/kernel/hostname
	modprobe -a "${HOST_MODULES[@]}" && ip -batch - <<-EOF && rdma link add rxe0 type rxe netdev eth0
		link set eth0 address $3 mtu $4 up
		address add $2/24 dev eth0
		route add default via ${2%.*}.1
	EOF
}

job_run()
{
	(eval "$(<"$1/command")") >"$1/stdout" 2>"$1/stderr"
	echo $? >"$1/status"
}

# The hosts run what the packages installed, and nothing from build/.
PATH=/usr/sbin:/usr/bin
cd "$HOME" || exit
# A pause that starts no process.
exec {never}<> <(:)
for ((n = 0; ; n++)); do
	until [[ -f $TESTBED_OUT/jobs/$n/command ]]; do
		[[ ! -f $TESTBED_OUT/stop ]] || exit 0
		read -rt 0.5 -u "$never"
	done
	job_run "$TESTBED_OUT/jobs/$n" &
done
