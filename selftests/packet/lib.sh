# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# For tests of the packet actuator that need no RDMA. Each runs in namespaces of its own, with
#
#	[egress] near ------- far
#	[ingress]

if [[ ! -v PACKET_TEST_INSIDE ]] && unshare --net --mount true 2>/dev/null; then
	PACKET_TEST_INSIDE=1 exec unshare --net --mount "$0" "$@"
fi

# shellcheck source=selftests/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"
# shellcheck source=selftests/tools/actuator.sh
source "$ROCEMP_ROOT/selftests/tools/actuator.sh"

PATH=$PATH:/usr/sbin
PYTHON=(/usr/bin/python3 -B)

# etc FILE LINE...: replaces a file of /etc, for this test alone.
etc()
{
	printf '%s\n' "${@:2}" >"$TEST_TMP/$1" || return
	[[ $TEST_TMP/$1 -ef /etc/$1 ]] || mount --bind "$TEST_TMP/$1" "/etc/$1"
}

if [[ ! -v PACKET_TEST_INSIDE ]] || ! bpftool prog show &>/dev/null; then
	skip_all 'loading BPF programs needs root'
fi
# Agents look up the switches that they find, and no name server is to be asked about these.
etc nsswitch.conf 'hosts: files' || exit
sysctl -qew net.ipv6.conf.default.disable_ipv6=1
ip link add near mtu 9000 up type veth peer name far mtu 9000 || skip_all 'the kernel has no veth'
ip link set far up

# Makes /sys show this namespace's devices. That hides any bpffs of the host's, in which tc would
# still look for its directory, so the test gets one of its own.
own_sysfs()
{
	mount -t sysfs sysfs /sys && mount -t bpf bpf /sys/fs/bpf
}

wire_start()
{
	coproc WIRE { exec "${PYTHON[@]}" "$ROCEMP_ROOT/selftests/packet/wire.py" near far; }
	exec {wire_in}>&"${WIRE[1]}" {wire_out}<&"${WIRE[0]}"
}

# wire out|in PEER QPN OPCODE PSN [OPTION]...: prints the port on the wire. See wire.py.
wire()
{
	local port

	echo "$*" >&"$wire_in"
	read -r port <&"$wire_out" && echo "$port"
}

# ports FRAME...: sends each, and prints the ports of those that go out.
ports()
{
	local frame port all=()

	for frame; do
		port=$(wire "$frame")
		[[ $frame == in* ]] || all+=("$port")
		# The actuator handles its events before it answers.
		[[ $frame == out* ]] || actuator near tunables >/dev/null
	done
	echo "${all[*]}"
}

# burst FRAME...: sends frames out, and prints their ports. It leaves no pause between them in which a
# claim on a port could lapse.
burst()
{
	local IFS=$'\n'

	cat <<<"$*" >&"$wire_in"
	head -n $# <&"$wire_out" | paste -sd ' '
}
