#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# rocemp schedule, and operators' files, from the command line.

# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"
cd "$TEST_TMP" || exit

printf '%s\r\n' 'SwitchName=a Nodes=gpu[01-03]' 'SwitchName=b Nodes=gpu[04-05]' \
	'SwitchName=top Switches=a,b' >topology.conf
printf '%s\r\n' src,dst,bytes gpu01,gpu04,2K gpu01,gpu05,2K GPU02,gpu04,2K gpu02,gpu05,1K \
	gpu03,gpu05,1K >matrix.csv
tree=(--slurm topology.conf --spines 3)

# field FILTER OPTION...
field()
{
	rocemp -j schedule "${@:2}" | jq -c "$1"
}

check_eq "the length is the busiest host's total" '[4096,4096]' \
	"$(field '[.length, .lower_bound]' "${tree[@]}" --flows matrix.csv)"
check_eq "the pieces add up to the messages" '[2048,2048,2048,1024,1024]' \
	"$(field '[.rounds[].transfers[]] | group_by(.message) | map(map(.bytes) | add)' \
		"${tree[@]}" --flows matrix.csv)"
check_eq "no two transfers of a round share a spine" true \
	"$(field 'all(.rounds[].transfers; length == (map(.up) | unique | length))' \
		"${tree[@]}" --flows matrix.csv)"
check_eq "one spine carries everything in turn" '[8192,8192,null]' \
	"$(field '[.length, .lower_bound, .rounds]' --slurm topology.conf --spines 1 \
		--flows matrix.csv --summary)"
check_eq "text names the hosts and the bytes" '  gpu01 -> gpu02  bytes 0-9  up 0' \
	"$(rocemp schedule "${tree[@]}" --flows - <<<'gpu01 gpu02 10' | sed -n 2p)"
check_eq "a pattern runs over an MPI hostfile" 2048 \
	"$(field .length "${tree[@]}" --pattern all-to-all --bytes 3K \
		--hosts - <<<$'gpu01:2\ngpu05 slots=1')"
check_eq "an exchange within one host is empty" '[0,[]]' \
	"$(field '[.length, .rounds]' "${tree[@]}" --flows - <<<'gpu01 gpu01')"

rocemp schedule "${tree[@]}" --flows matrix.csv --as-flows >rounds
check_eq "the planner reads the rounds back, and they take as long" true \
	"$(rocemp -j plan "${tree[@]}" --flows rounds --fixed-qps --rate 8 |
		jq '.seconds * 1e6 - 4096 | fabs < 4')"

check_fails "the spines are asked for" 'give --spines N' \
	rocemp schedule --slurm topology.conf --flows matrix.csv
check_fails "a stranger is named" "'gpu06' is not in topology.conf" \
	rocemp schedule "${tree[@]}" --flows - <<<'gpu01 gpu06'
check_fails "an endless file is refused" '/dev/zero:1: a NUL byte' \
	rocemp schedule "${tree[@]}" --flows /dev/zero
check_fails "--as-flows has no JSON" 'drop -j' \
	rocemp -j schedule "${tree[@]}" --flows matrix.csv --as-flows
check_fails "too many messages are refused before they are made" 'limit of 1048576 flows' \
	prlimit --as=$((40 << 20)) rocemp schedule --topology 'k-ary(16,3)' --pattern all-to-all
