# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Debian's kernels, unpacked into the cache, and the module built for each.

KERNELS=(6.12 6.1)
# These come from another release of Debian, in whose root their modules are built. That needs root.
declare -gA KERNEL_DEBIAN=([5.10]=11 [newest]=13)
KERNEL_BOOT_MODULES=(virtio_pci 9pnet_virtio 9p overlay)
# What make and Kbuild cannot take in a path.
KERNEL_UNSAFE_PATH='[^[:alnum:]/._+@-]'

# shellcheck source=scripts/lib/debian.sh
source "$ROCEMP_ROOT/scripts/lib/debian.sh"
# shellcheck source=scripts/lib/debug_kernel.sh
source "$ROCEMP_ROOT/scripts/lib/debug_kernel.sh"

# Prints the first dependency of package $1 that matches each of the other arguments.
kernel_depends()
{
	local depends pattern

	depends=$(apt-cache depends "$1" 2>/dev/null | sed -n 's/^.*Depends: //p')
	for pattern in "${@:2}"; do
		grep -m1 -- "$pattern" <<<"$depends" || return
	done
}

# A guest that unpacks its own kernel spends seconds on it. The offsets are the x86 boot protocol's.
kernel_decompress()
{
	local image=$1 sectors offset length

	sectors=$(od -An -tu1 -j $((0x1f1)) -N1 "$image")
	read -r offset length < <(od -An -tu4 -j $((0x248)) -N8 "$image")
	dd if="$image" iflag=skip_bytes,count_bytes bs=1M status=none \
		skip=$(((sectors + 1) * 512 + offset)) count=$((length - 4)) | zstd -dc
}

# Fills the current directory, which will be renamed to $2.
kernel_unpack()
{
	local release=$1 home=$2 headers parts deb

	headers=$(kernel_depends "linux-headers-$release" -common ^linux-kbuild) || return
	# Debian has split its newer images in three.
	parts=$(kernel_depends "linux-image-$release" ^linux-{base-,binary,modules}) || parts=linux-image-$release
	# shellcheck disable=SC2086 # one package a word
	cache_download $parts "linux-headers-$release" $headers || return
	mkdir -p usr/lib && ln -s usr/lib lib || return
	for deb in *.deb; do
		dpkg-deb --fsys-tarfile "$deb" |
			tar -x --keep-directory-symlink --exclude='*/kernel/sound' \
				--exclude='*/kernel/drivers/'{gpu,media,iio,staging,net/wireless} ||
			return
	done
	rm -- *.deb
	find lib/modules -name '*.ko.xz' -print0 | xargs -0r -n 200 -P "$(nproc)" unxz || return
	PATH=$PATH:/usr/sbin depmod -b . "$release" || return
	kernel_decompress "$(find . -type f -name 'vmlinuz*' -print -quit)" >vmlinux || return
	sed -i "s|/usr/src/|$home&|" "usr/src/linux-headers-$release/Makefile"
}

# Prints the package of the newest kernel of that version that apt knows.
kernel_package()
{
	kernel_depends linux-image-amd64 "^linux-image-$1\\." ||
		kernel_depends "linux-image-$1-amd64" "^linux-image-$1\\."
}

kernel_refresh()
{
	local version=$1 link=$CACHE/$1 release home

	case $version in
	5.10) debian_use_lists "${DEBIAN_SUITES[11]}" ;;
	newest) debian_use_lists "${DEBIAN_SUITES[13]}-backports" && version='[0-9]*' ;;
	esac
	if ! release=$(kernel_package "$version"); then
		# Debian 13 has no Linux 6.1.
		[[ $version != 6.1 ]] || debian_use_lists "${DEBIAN_SUITES[12]}"
		release=$(kernel_package "$version") || [[ -d $link ]] ||
			die "apt knows no Linux $1; run 'apt-get update'"
		[[ $release ]] || return 0
	fi
	release=${release#linux-image-}
	home=$CACHE/$release
	cache_fill "$home" "Linux $release" kernel_unpack "$release" "$home"
	ln -sfn "$release" "$link"
}

kernel_check()
{
	[[ " ${KERNELS[*]} ${!KERNEL_DEBIAN[*]} debug " == *" $1 "* ]] ||
		die "no kernel '$1'; choose one of: ${KERNELS[*]} ${!KERNEL_DEBIAN[*]} debug"
}

# kernel_get VERSION: sets KERNEL_RELEASE, KERNEL_HOME and KERNEL_KDIR. Asking apt takes a second,
# so it is asked again only when its lists have changed.
kernel_get()
{
	local link=$CACHE/$1

	kernel_check "$1"
	[[ ! $CACHE =~ $KERNEL_UNSAFE_PATH ]] ||
		die "Kbuild cannot work in '$CACHE'; set XDG_CACHE_HOME to a plainer path"
	cache_create
	(
		flock 9
		[[ $1 != debug ]] || debug_kernel_is_built "$link" || rm -f "$link.checked"
		[[ -d $link && $link.checked -nt /var/lib/apt/lists ]] && exit
		if [[ $1 == debug ]]; then
			debug_kernel_refresh "$link"
		else
			kernel_refresh "$1"
		fi
		touch "$link.checked"
	) 9>"$link.lock" || exit
	kernel_debian=${KERNEL_DEBIAN[$1]:-}
	KERNEL_HOME=$CACHE/$(readlink "$link")
	KERNEL_RELEASE=$(ls "$KERNEL_HOME/lib/modules")
	KERNEL_KDIR=$KERNEL_HOME/usr/src/linux-headers-$KERNEL_RELEASE
}

# Prints the modules that mount the guest's root, in the order to load them.
kernel_boot_modules()
{
	PATH=$PATH:/usr/sbin modprobe -C /dev/null -d "$KERNEL_HOME" -S "$KERNEL_RELEASE" \
		--show-depends -a "${KERNEL_BOOT_MODULES[@]}" |
		sed -n 's/^insmod \(.*\.ko\) *$/\1/p' | awk '!seen[$0]++'
}

# kernel_make DIR [MAKE-ARGUMENT...]: Kbuild writes beside the sources, so it gets a tree of links.
kernel_make()
{
	local dir=$1

	mkdir -p "$dir"
	find "$dir" -type l -delete
	(cd "$ROCEMP_ROOT" && find Kbuild kmod \( -name '*.[ch]' -o -name Kbuild -o -name '*.sh' \) \
		! -name '*.mod.c' ! -name kernel_features.h -print0) | while IFS= read -rd '' file; do
		[[ $file != */* || -d $dir/${file%/*} ]] || mkdir -p "$dir/${file%/*}"
		ln -s "$ROCEMP_ROOT/$file" "$dir/$file"
	done
	ln -s "$ROCEMP_ROOT"/{bpf,userspace} "$dir"
	kernel_make_in "$@"
}

kernel_make_in()
{
	local dir=$1 link

	if [[ $dir =~ $KERNEL_UNSAFE_PATH ]]; then
		link=$CACHE/tree-$(cksum <<<"$dir" | tr ' ' -)
		ln -sfn "$dir" "$link"
		dir=$link
	fi
	if [[ $kernel_debian ]]; then
		kernel_make_in_root -s -C "$KERNEL_KDIR" M="$dir" "${@:2}"
	else
		make -s -C "$KERNEL_KDIR" M="$dir" "${@:2}"
	fi
}

kernel_make_in_root()
{
	((!EUID)) || die "this kernel's module is built in a root of Debian $kernel_debian; run as root"
	debian_root_get "$kernel_debian"
	debian_run 'dpkg -s gcc libdw1 libelf1 make &>/dev/null ||
		{ apt-get -qq update && apt-get -qq install -y --no-install-recommends gcc libdw1 libelf1 make; }' &&
		debian_run "make CONFIG_DEBUG_INFO_BTF_MODULES= ${*@Q}" "$ROCEMP_ROOT" "$KERNEL_HOME"
}

kernel_module_is_fresh()
{
	local ko=$1

	[[ -f $ko && $ko -nt $KERNEL_HOME ]] &&
		[[ -z $(cd "$ROCEMP_ROOT" && find Kbuild kmod bpf -newer "$ko" -print -quit 2>/dev/null) ]]
}

# kernel_build_module VERSION: after kernel_get; sets ROCEMP_KO.
kernel_build_module()
{
	local dir=$ROCEMP_ROOT/build/kmod-$1

	ROCEMP_KO=$dir/kmod/rocemp.ko
	kernel_module_is_fresh "$ROCEMP_KO" && return
	mkdir -p "$dir"
	(
		flock 9
		kernel_make "$dir" >"$dir/log" 2>&1 && touch "$ROCEMP_KO" && exit
		cat "$dir/log" >&2
		die "the module does not build for Linux $1; --no-module boots without it"
	) 9>"$dir/lock" || exit
}

# kernel_build_standin VERSION: after kernel_get, builds the tests' stand-in for mlx5's firmware, and
# sets ROCEMP_STANDIN_KO.
kernel_build_standin()
{
	local dir=$ROCEMP_ROOT/build/standin-$1 source=$ROCEMP_ROOT/selftests/module/mlx5

	ROCEMP_STANDIN_KO=$dir/mlx5_core.ko
	[[ $ROCEMP_STANDIN_KO -nt $KERNEL_HOME && -z $(find "$source" -newer "$ROCEMP_STANDIN_KO") ]] &&
		return
	mkdir -p "$dir"
	(
		flock 9
		ln -sf "$source"/* "$dir"
		kernel_make_in "$dir" >"$dir/log" 2>&1 && touch "$ROCEMP_STANDIN_KO" && exit
		cat "$dir/log" >&2
		die "the stand-in for mlx5 does not build for Linux $1"
	) 9>"$dir/lock" || exit
}
