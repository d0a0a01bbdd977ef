# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Debian's packages of the last commit, and the module as DKMS builds it from them. Needs common.sh.
# Nothing is installed on the machine.

# shellcheck source=scripts/lib/kernel.sh
source "$ROCEMP_ROOT/scripts/lib/kernel.sh"

DEBS=$ROCEMP_ROOT/build/debs

debs_build()
{
	say "building the packages of commit ${1::12}"
	rm -rf "$DEBS"
	git clone -q "$ROCEMP_ROOT" "$DEBS/rocemp" 2>/dev/null || die "cannot clone $ROCEMP_ROOT"
	(cd "$DEBS/rocemp" && dpkg-buildpackage -uc -us -J"${JOBS:-auto}") &>"$DEBS/log" ||
		die "dpkg-buildpackage failed:"$'\n'"$(tail -n 20 "$DEBS/log")"
	echo "$1" >"$DEBS/commit"
}

# Fills $DEBS, unless it holds the packages of this commit.
debs_get()
{
	local commit

	commit=$(git -C "$ROCEMP_ROOT" rev-parse HEAD) && mkdir -p "${DEBS%/*}" || exit
	(
		flock 9
		grep -sqx "$commit" "$DEBS/commit" || debs_build "$commit"
	) 9>"$DEBS.lock" || exit
}

# debs_dkms ROOT: after kernel_get, unpacks rocemp-dkms into ROOT, and has DKMS build it, with ROOT's
# usr/src and var/lib/dkms in place of the machine's. Leaves DKMS's archive of the module in ROOT.
debs_dkms()
{
	mkdir -p "$1/var/lib/dkms" && dpkg-deb -x "$DEBS"/rocemp-dkms_*.deb "$1" || return
	# shellcheck disable=SC2016 # for the inner shell
	PATH=$PATH:/usr/sbin unshare --map-root-user --mount sh -ec '
		mount --bind "$1/usr/src" /usr/src
		mount --bind "$1/var/lib/dkms" /var/lib/dkms
		name=$(basename /usr/src/rocemp-*)
		dkms build "rocemp/${name#*-}" -k "$2" --kernelsourcedir "$3" -j "$4" ||
			{ cat /var/lib/dkms/rocemp/*/build/make.log; exit 1; }
		dkms mktarball "rocemp/${name#*-}" -k "$2" --archive "$1/$name.dkms.tar.gz"
	' sh "$1" "$KERNEL_RELEASE" "$KERNEL_KDIR" "${JOBS:-$(nproc)}"
}

# debs_module_get VERSION: after debs_get, calls debs_dkms once for that kernel. Sets DEBS_MODULE to
# its ROOT.
debs_module_get()
{
	kernel_get "$1"
	DEBS_MODULE=$DEBS/dkms-$KERNEL_RELEASE
	(
		flock 9
		compgen -G "$DEBS_MODULE/*.dkms.tar.gz" >/dev/null && exit
		say "building the module with DKMS for Linux $1"
		rm -rf "$DEBS_MODULE"
		debs_dkms "$DEBS_MODULE" &>"$DEBS_MODULE.log" ||
			die "DKMS failed:"$'\n'"$(tail -n 20 "$DEBS_MODULE.log")"
	) 9>"$DEBS.lock" || exit
}
