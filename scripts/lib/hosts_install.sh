# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Installs Debian's packages of rocemp in a guest.

HOST_MODULES=(virtio_net veth macvlan crc32_generic rdma_rxe rdma_ucm sch_ingress cls_bpf)

# DKMS needs to write there, and its depmod would take minutes over all of Debian's modules.
host_trim_modules()
{
	local modules=/lib/modules/$KERNEL_RELEASE files

	mapfile -t files < <(modprobe --show-depends -a "${HOST_MODULES[@]}" |
		sed -n "s|^insmod $modules/\\([^ ]*\\).*|\\1|p" | sort -u)
	mkdir /run/modules && cd "$modules" &&
		cp --parents "${files[@]}" modules.{builtin,builtin.modinfo,order} /run/modules &&
		mount --bind /run/modules "$modules" && depmod
}

# host_install ARCHIVE DEB...: to compile under emulation takes minutes too. The package's script
# takes a ready module instead, if it finds DKMS's archive of one.
host_install()
{
	(host_trim_modules) && install -Dt /usr/share/rocemp-dkms "$1" &&
		DEBIAN_FRONTEND=noninteractive dpkg --install --no-triggers "${@:2}" \
			&>"$TESTBED_OUT/dpkg.log" || ! cat "$TESTBED_OUT/dpkg.log" >&2
}
