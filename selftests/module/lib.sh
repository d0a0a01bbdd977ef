# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# What the module's guest tests share.

# shellcheck source=selftests/lib.sh
[[ -v tap_count ]] || source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

# module_fabric [SPINES]: two hosts. To save time, each kernel takes one kind of network.
# shellcheck disable=SC2034 # for the tests
module_fabric()
{
	local network=(--family 6 --vlan 7)

	[[ $TESTBED_KERNEL != 6.1 ]] || network=(--family 4)
	fabric_create --topology "leaf-spine(2,1,${1:-1})" --rate 100 "${network[@]}" || exit
	family=${network[1]}
	dev0=$(fabric_dev 0) dev1=$(fabric_dev 1) addr0=$(fabric_addr 0) addr1=$(fabric_addr 1)
}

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
		[[ ! -f $file ]] || read -r "counter_marks[$file]" <"$file"
	done
}

declare -A counter_marks=()
defer module_unload
