# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# A per-user cache of Debian packages that are unpacked, not installed. Needs common.sh.

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/rocemp

cache_create()
{
	mkdir -p "$CACHE" || die "cannot write the cache; set XDG_CACHE_HOME"
}

# cache_download PACKAGE..., into the current directory.
cache_download()
{
	apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@" >&2
}

# cache_fill DIR WHAT COMMAND...: unless DIR exists, makes it from what the command leaves. The
# caller holds a lock.
cache_fill()
{
	[[ ! -d $1 ]] || return 0
	say "downloading $2 into $CACHE"
	rm -rf "$1.part"
	(mkdir "$1.part" && cd "$1.part" && "${@:3}") ||
		die "cannot unpack $2; run 'apt-get update', and check for free space"
	mv "$1.part" "$1"
}
