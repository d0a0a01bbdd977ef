# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# What every script needs: the checkout's path, and one way to speak to the user.

ROCEMP_ROOT=$(cd -P "${BASH_SOURCE[0]%/*}/../.." && pwd)
export ROCEMP_ROOT

say()
{
	printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die()
{
	say "$@"
	exit "${DIE_STATUS:-1}"
}

# usage [MORE]: prints the comment that opens the calling script, from the third line on, and exits.
# shellcheck disable=SC2120 # most callers have no more
usage()
{
	sed -n '3,/^[^#]\|^$/s/^# \?//p' "$0"
	[[ ! ${1:-} ]] || printf '\n%s\n' "$1"
	exit
}
