# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Completes from rocemp's own help, so that it knows whatever the installed release does.

_rocemp_words()
{
	local rocemp=$1 object=$2 current=$3 previous=$4

	case $object:$previous:$current in
	:*:-*) echo --json --run-dir ;;
	:*) "$rocemp" help | sed -n 's/^  \([a-z][a-z]*\) .*/\1/p' ;;
	*:--dev:*) ls /sys/class/net ;;
	*:-*) "$rocemp" "$object" help | grep -o -- '--[a-z][a-z0-9-]*' ;;
	get:get:* | set:set:*) "$rocemp" get | awk 'NR > 1 { print $2 }' ;;
	"$object:$object":*)
		"$rocemp" "$object" help | sed -n "s/^[Usage: ]*rocemp $object \[\?\([a-z][a-z]*\).*/\1/p"
		;;
	esac
}

_rocemp()
{
	local i object=''

	for ((i = 1; i < COMP_CWORD; i++)); do
		case ${COMP_WORDS[i]} in
		--run-dir) ((++i < COMP_CWORD)) || return 0 ;;
		-*) ;;
		*) object=${object:-${COMP_WORDS[i]}} ;;
		esac
	done
	# Not compgen -W, which would expand what a device's name holds.
	mapfile -t COMPREPLY < <(_rocemp_words "$1" "$object" "$2" "$3" 2>/dev/null | tr ' ' '\n' |
		start=$2 awk 'NF && substr($0, 1, length(ENVIRON["start"])) == ENVIRON["start"]' | sort -u)
}

complete -o default -o filenames -F _rocemp rocemp
