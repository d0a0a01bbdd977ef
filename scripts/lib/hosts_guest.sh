# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# shellcheck disable=SC2317 # the jobs call these
# What each guest of hosts.sh runs: the jobs that 'on' leaves in its output directory.

# shellcheck source=scripts/lib/fabric.sh
source "$ROCEMP_ROOT/scripts/lib/fabric.sh"

HOST_MODULES=(virtio_net crc32_generic rdma_rxe rdma_ucm sch_ingress cls_bpf)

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

# DKMS needs to write there, and its depmod would take minutes over all of Debian's modules.
host_trim_modules()
{
	local modules=/lib/modules/$KERNEL_RELEASE files

	mapfile -t files < <(modprobe --show-depends -a "${HOST_MODULES[@]}" |
		sed -n "s|^insmod $modules/\\([^ ]*\\).*|\\1|p" | sort -u)
	mkdir /run/modules && cd "$modules" &&
		cp --parents "${files[@]}" modules.{builtin,builtin.modinfo,order} /run/modules &&
		mount --bind /run/modules "$modules"
}

# To compile under emulation takes minutes too. The package's script takes a ready module instead,
# if it finds DKMS's archive of one.
host_install()
{
	(host_trim_modules) && install -Dt /usr/share/rocemp-dkms "$TESTBED_OUT"/*.dkms.tar.gz &&
		DEBIAN_FRONTEND=noninteractive dpkg --install --no-triggers "$TESTBED_OUT"/*.deb \
			&>"$TESTBED_OUT/dpkg.log" || ! cat "$TESTBED_OUT/dpkg.log" >&2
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
