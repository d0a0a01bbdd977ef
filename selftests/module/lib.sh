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

	[[ $TESTBED_KERNEL != @(6.1|5.10) ]] || network=(--family 4)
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

# The rest are for the label actuator on h0, and need tools/actuator.sh.

act()
{
	actuator "$dev0" "$@"
}

# connect OPTION...: idle QPs from h0 to h1, in process $!
connect()
{
	rm -f "$TEST_TMP/ready"
	rocemp-load --flows <(echo "$addr0 $addr1 64K") --ready "$TEST_TMP/ready" --pause "$@" \
		>/dev/null &
	wait_for 10 test -s "$TEST_TMP/ready"
}

# finish PID: its QPs carry their data, and go.
finish()
{
	kill -USR1 "$1" && wait "$1"
}

# Sets $peer_qpn to that of h0's first QP.
name_qp()
{
	[[ $(act list) =~ \"peer_qpn\":([0-9]+) ]] && peer_qpn=${BASH_REMATCH[1]}
}

# moves PORT: the QP with $peer_qpn moves there, and the actuator reports it once.
moves()
{
	act events >/dev/null && act "move $addr1 $peer_qpn $1" >/dev/null && sleep 0.01 &&
		object_is "$(act events)" "event_moved && cause_asked && to == $1 && port == $1"
}

# Prints the spine that now carries h0's data, if one alone does.
busy_spine()
{
	local spine before=()

	sleep 0.1
	for spine in 0 1; do
		before[spine]=$(fabric_bytes s1.0 s2.$spine)
	done
	sleep 0.1
	for spine in 0 1; do
		before[spine]=$(($(fabric_bytes s1.0 s2.$spine) - before[spine]))
	done
	((before[0] < 50000 || before[1] > 1000)) || echo 0
	((before[1] < 50000 || before[0] > 1000)) || echo 1
}

# Moves the QP from port to port, until it has crossed to the other spine. The port is then $port.
changes_spine()
{
	local from to

	from=$(busy_spine)
	for ((port = 51000; port < 51032; port++)); do
		moves $port || return
		to=$(busy_spine)
		[[ $from && $to ]] || return
		[[ $to == "$from" ]] || return 0
	done
	return 1
}

declare -A counter_marks=()
defer module_unload
