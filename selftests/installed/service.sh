#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The life of the packaged service, in one guest with systemd: it starts by itself, makes way for
# openibd, outlasts an upgrade, and leaves nothing in force after a purge.
# shellcheck disable=SC2317 # the helpers run through check

if [[ ! -d /run/testbed ]]; then
	set -e
	# shellcheck source=scripts/lib/common.sh
	source "$(dirname "$0")/../../scripts/lib/common.sh"
	# shellcheck source=scripts/lib/debs.sh
	source "$ROCEMP_ROOT/scripts/lib/debs.sh"
	debs_get
	debs_module_get "${KERNELS[0]}"
	exec "$ROCEMP_ROOT/scripts/testbed" --systemd --no-module --timeout 3000 -- "$0" \
		"$DEBS_MODULE"/*.dkms.tar.gz "$DEBS"/rocemp{,-dkms}_*.deb
fi

# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/lib/hosts_install.sh
source "$ROCEMP_ROOT/scripts/lib/hosts_install.sh"

PATH=/usr/sbin:/usr/bin
export DEBIAN_FRONTEND=noninteractive

# The real one unloads ib_core as it stops, which fails while our module holds that.
openibd_install()
{
	cat >/etc/systemd/system/openibd.service <<-EOF
		[Unit]
		DefaultDependencies=false
		[Service]
		Type=oneshot
		RemainAfterExit=yes
		ExecStart=/bin/true
		ExecStop=/bin/sh -c "! test -d /sys/module/rocemp && touch /run/openibd-stopped"
	EOF
	systemctl daemon-reload && systemctl start openibd
}

is_serving()
{
	systemctl is-active rocemp && ls -d /sys/module/rocemp && rocemp health
}

module_inode()
{
	stat -c %i /sys/module/rocemp
}

bpf_programs()
{
	tc filter show dev near egress && tc filter show dev near ingress && ip link show near
}

host_install "$@" || exit
check 'the service starts with no NIC' systemctl is-active rocemp
modprobe -a crc32_generic rdma_rxe veth && ip link add near up type veth peer name far &&
	ip link set far up && ip address add 192.0.2.1/24 dev near && rdma link add rxe0 type rxe netdev near
check 'and serves the one that comes, with the module that DKMS installed' wait_for 120 is_serving || exit
rocemp path pin 192.0.2.2 50000 >/dev/null

ip netns add pod && ip link add net1 link near netns pod type macvlan &&
	ip -n pod -batch - <<<$'link set net1 up\naddress add 192.0.2.9/24 dev net1'
check 'its unit lets it look into a pod' wait_for 120 eval \
	"rocemp -j health | grep 'does not listen in the network namespace of pod:net1'"
ip netns delete pod

openibd_install
check 'a restart of openibd finds the module unloaded' \
	eval 'systemctl restart openibd && rm /run/openibd-stopped'
check 'and brings the service back' wait_for 120 is_serving
check 'so do a stop and a start' eval 'systemctl stop openibd && rm /run/openibd-stopped &&
	systemctl start openibd && wait_for 120 is_serving'

inode=$(module_inode) pid=$(systemctl show -P MainPID rocemp)
check 'the package is upgraded' dpkg --install --no-triggers "$2"
check 'which restarts the agent' differ "$pid" "$(systemctl show -P MainPID rocemp)"
check_eq 'but not the module' "$inode" "$(module_inode)"
check 'the pin is in force throughout' grep '"rules": 1' <(rocemp -j status)
check 'as are its programs' grep rocemp_egress <(bpf_programs)

check 'the packages are purged' dpkg --purge --no-triggers rocemp rocemp-dkms
check 'which leaves no program' lacks 'bpf|xdp' bpf_programs
check_silent 'no module or file' eval "find /sys/module /run /etc /var/lib/dkms /var/lib/rocemp \
	-maxdepth 4 -name '*rocemp*' ! -path '/run/testbed/*' 2>/dev/null; true"
check 'and no unit that is active' eval '! systemctl is-active rocemp rocemp-module'
ip link delete near
