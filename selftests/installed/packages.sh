#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# What a clean clone of the last commit gives: Debian's packages, "make install", and DKMS's module.
# shellcheck disable=SC2317 # the helpers run through check

# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/lib/debs.sh
source "$ROCEMP_ROOT/scripts/lib/debs.sh"

PATH=$PATH:/usr/sbin
VENDOR_CRC=0x47914791

# has ROOT PATTERN...
has()
{
	local pattern

	for pattern in "${@:2}"; do
		compgen -G "$1/$pattern" || ! echo "no $pattern" || return
	done
}

# built_module ROOT
built_module()
{
	echo "$1"/var/lib/dkms/rocemp/[0-9]*/*/*/module/rocemp.ko
}

# The version of ib_core that the module in ROOT will load beside.
ib_core_crc()
{
	modprobe --dump-modversions "$(built_module "$1")" | awk '$2 == "rdma_get_gid_attr" { print $1 }'
}

# vendor_stack ROOT: the kernel's RDMA headers, laid out as MLNX_OFED does, with a mark in them and
# other symbol versions.
vendor_stack()
{
	local dir=$1/usr/src/ofa_kernel/x86_64/$KERNEL_RELEASE

	mkdir -p "$dir/include" && cp -r "${KERNEL_KDIR%-amd64}-common/include/rdma" "$dir/include"
	printf '#include <linux/module.h>\nMODULE_INFO(headers, "vendor");\n' \
		>>"$dir/include/rdma/ib_cache.h"
	awk -F '\t' -v OFS='\t' -v crc=$VENDOR_CRC '$3 ~ /\/ib_core$/ { $1 = crc; $3 = "/ofa/" $3; print }' \
		"$KERNEL_KDIR/Module.symvers" >"$dir/Module.symvers"
}

debs_get
check_eq 'dpkg-buildpackage gives two packages' 'rocemp rocemp-dkms' \
	"$(sed -n 's/^Binary: //p' "$DEBS"/*.changes | xargs -n 1 | grep -v dbgsym | xargs)"
check_silent 'and leaves the clone clean' git -C "$DEBS/rocemp" status --porcelain
check 'lintian finds nothing' lintian --fail-on error,warning "$DEBS"/*.changes

dpkg-deb -x "$DEBS"/rocemp_*.deb "$TEST_TMP/deb"
check 'rocemp holds all its parts' has "$TEST_TMP/deb" usr/bin/rocemp \
	usr/lib/rocemp/{packet.bpf.o,reflect.bpf.o,librocemp-verbs.so} \
	lib/systemd/system/rocemp{,-module}.service etc/rocemp/rocemp.conf \
	usr/share/man/{man8/rocemp.8,man5/rocemp.conf.5}.gz \
	usr/share/bash-completion/completions/rocemp usr/share/rocemp/slurm-{pro,epi}log
check 'systemd accepts the unit' systemd-analyze security --offline true --threshold 50 \
	"$TEST_TMP/deb/lib/systemd/system/rocemp.service"

root="$TEST_TMP/a root"
check 'make install' make -s -C "$DEBS/rocemp" install DESTDIR="$root" PREFIX=/opt/r
check_eq 'puts all but the configuration under PREFIX' ./etc/rocemp/rocemp.conf \
	"$(cd "$root" && find . -type f ! -path './opt/r/*')"
check 'which the unit names' grep -q '^ExecStart=/opt/r/bin/rocemp ' \
	"$root/opt/r/lib/systemd/system/rocemp.service"
check_eq 'and nothing names DESTDIR' 1 "$(grep -rlF "$root" "$root"; echo $?)"

for version in "${KERNELS[@]}"; do
	debs_module_get "$version"
	check_eq "DKMS builds for the ib_core of Linux $version" \
		"$(awk '$2 == "rdma_get_gid_attr" { print $1 }' "$KERNEL_KDIR/Module.symvers")" \
		"$(ib_core_crc "$DEBS_MODULE")"
	check_eq 'without a warning' 0 \
		"$(grep -ci warning "$DEBS_MODULE"/var/lib/dkms/rocemp/[0-9]*/*/*/log/make.log)"
done

root=$TEST_TMP/vendor
vendor_stack "$root"
check "DKMS builds beside a vendor's stack" debs_dkms "$root"
check_eq 'with its headers' vendor "$(modinfo -F headers "$(built_module "$root")")"
check_eq 'and its symbol versions' $VENDOR_CRC "$(ib_core_crc "$root")"
