# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Programs from Debian packages whose installation would start a service. Needs common.sh.

UNPACK_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/rocemp
PROMETHEUS_HOME=$UNPACK_CACHE/prometheus

unpack_download()
{
	say "downloading $1 into $2"
	rm -rf "$2.part" && mkdir "$2.part" && cd "$2.part" &&
		apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$1" >&2 &&
		dpkg-deb -x "$1"_*.deb . && rm "$1"_*.deb && mv "$PWD" "$2"
}

# unpack_package PACKAGE DIRECTORY, unless it is there. A guest cannot.
unpack_package()
{
	mkdir -p "${2%/*}" || die "cannot write the cache; set XDG_CACHE_HOME"
	(
		flock 9
		[[ -d $2 ]] || unpack_download "$@"
	) 9>"$2.lock" || die "cannot unpack $1; run 'apt-get update'"
}

promtool_get()
{
	unpack_package prometheus "$PROMETHEUS_HOME"
}

promtool()
{
	[[ -d $PROMETHEUS_HOME ]] || { say "there is no promtool; scripts/test fetches it" && return 1; }
	"$PROMETHEUS_HOME/usr/bin/promtool" "$@"
}
