# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# A small kernel with KASAN, UBSAN, lockdep and kmemleak, built from Debian's source in the cache.
# It is laid out like the kernels that kernel.sh unpacks.

DEBUG_KERNEL_CONFIGS=("$ROCEMP_ROOT"/selftests/config{,.debug})

# Fills the current directory. Most of the source is drivers that are never built here.
debug_kernel_unpack()
{
	cache_download "$1" && mkdir source || return
	dpkg-deb --fsys-tarfile ./*.deb | tar -xO "./usr/src/$1.tar.xz" |
		tar -xJ -C source --strip-components 1 \
			--exclude='*/drivers/'{gpu,media,net/ethernet,net/wireless}'/*.[ch]' \
			--exclude='*/arch/*/boot/dts' --exclude='*/tools/'{perf,testing} &&
		rm ./*.deb
}

# Kconfig silently drops an option whose dependencies are not met.
debug_kernel_configure()
{
	local lost

	cat "${DEBUG_KERNEL_CONFIGS[@]}" >wanted.config &&
		KCONFIG_ALLCONFIG=wanted.config make -s allnoconfig || return
	lost=$(grep -h ^CONFIG "${DEBUG_KERNEL_CONFIGS[@]}" |
		grep -vxFf <(sed 's/^# \(.*\) is not set$/\1=n/' .config))
	[[ -z $lost ]] || die "the debug kernel lacks ${lost//$'\n'/ }; add what that depends on"
}

debug_kernel_build()
{
	local home=$1 release

	cd "$home/source" && rm -rf ../{built,lib,usr} && debug_kernel_configure || return
	say "building the debug kernel in $home; the first time takes minutes"
	make -s -j "${JOBS:-$(nproc)}" vmlinux modules &&
		PATH=$PATH:/usr/sbin make -s INSTALL_MOD_PATH="$home" modules_install &&
		release=$(make -s kernelrelease) && mkdir -p ../usr/src &&
		ln -s ../../source "../usr/src/linux-headers-$release" &&
		ln -sf source/vmlinux .. && cp wanted.config ../built
} >&2

debug_kernel_is_built()
{
	cat "${DEBUG_KERNEL_CONFIGS[@]}" | cmp -s - "$1/built"
}

# debug_kernel_refresh LINK
debug_kernel_refresh()
{
	local package=linux-source-${KERNELS[0]} version home

	version=$(apt-cache show --no-all-versions "$package" 2>/dev/null | sed -n 's/^Version: //p')
	[[ $version ]] || die "apt knows no $package; on Debian 12, run 'apt-get update'"
	home=$CACHE/debug-${version//[~:]/-}
	cache_fill "$home" "$package $version" debug_kernel_unpack "$package"
	debug_kernel_is_built "$home" || (debug_kernel_build "$home") ||
		die "cannot build the debug kernel; 'scripts/test --debug-kernel' installs its tools"
	ln -sfn "${home##*/}" "$1"
}
