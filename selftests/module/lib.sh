# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# What the module's guest tests share.

# shellcheck source=selftests/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

module_load()
{
	modprobe ib_core && insmod "$ROCEMP_KO"
}

module_unload()
{
	[[ ! -d /sys/module/rocemp ]] || rmmod rocemp
}

# tune DEV NAME VALUE
tune()
{
	echo "$3" >"/sys/class/net/$1/rocemp/$2"
}

# counters DEV EXPRESSION: shell arithmetic over the device's counters, which are shown if it is
# false. A name with the prefix d_ is that counter's growth since counters_mark.
counters()
{
	local file name value shown=''

	for file in "/sys/class/net/$1/rocemp/counters"/*; do
		name=${file##*/}
		read -r value <"$file" || return
		local "$name=$value" "d_$name=$((value - ${counter_marks[$file]:-0}))"
		((!value)) || shown+=" $name=$value"
	done
	(($2)) || ! echo "$1: not ($2):$shown"
}

counters_mark()
{
	local file

	for file in /sys/class/net/h*/rocemp/counters/*; do
		read -r "counter_marks[$file]" <"$file"
	done
}

declare -A counter_marks=()
defer module_unload
