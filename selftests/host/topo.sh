#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# rocemp topo: the spellings of a tree, its three views, and trees that cannot be.

# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"
cd "$TEST_TMP" || exit

# query FILTER OPTION...
query()
{
	rocemp -j topo "${@:2}" | jq -c "$1"
}

# refuses SPEC REGEX
refuses()
{
	check_fails "refuses '$1'" "column [0-9]+: .*$2" prlimit --cpu=20 rocemp topo --topology "$1"
}

while read -r shape spec; do
	check_eq "$spec is $shape" "\"$shape\"" "$(query .shape --topology "$spec")"
done <<'END'
xgft(2;4,3;1,2) leaf-spine(3,4,2)
xgft(2;4,3;1,2;1,5) leaf-spine(3,4,2,5)
xgft(3;3,3,3;1,3,3) k-ary(3,3)
xgft(3;2,2,4;1,2,2) fat-tree(4)
xgft(2;4,3;2,2) XGFT( 2; 4, 3; 2, 2 )
END

DAMAGED=(--topology 'leaf-spine(2,1,2,2)+missing(s1.0-s2.0,s2.1-s1.1:0)+speed(0.5;h1)')
check_eq 'edges list each cable that is there' \
	'h0 s1.0 0 1,h1 s1.1 0 0.5,s1.0 s2.1 0 1,s1.0 s2.1 1 1,s1.1 s2.0 0 1,s1.1 s2.0 1 1,s1.1 s2.1 1 1' \
	"$(rocemp topo "${DAMAGED[@]}" --edges | paste -sd,)"
check_eq 'levels count their cables' '[[2,0,1],[5,3,0]]' \
	"$(query '[.levels[] | [.cables, .missing, .slow]]' "${DAMAGED[@]}")"
check_eq 'oversubscription grows up a slimmed tree' '[1,2,8]' \
	"$(query '[.levels[].oversubscription]' --topology 'xgft(3;4,4,2;1,2,1)')"

printf '0 2\n1 3\n2 0\n' >flows
BUSY=(--topology 'leaf-spine(2,2,1)' --flows flows)
check_eq 'edges carry loads in each direction' '[[2,1],[1,2]]' \
	"$(query '[.[] | select(.upper == "s2.0") | [.load_up, .load_down]]' "${BUSY[@]}" --edges)"
check_eq 'Graphviz reads the loads, and the overloaded links are red' $'s1.0 2/1\ns1.1 1/2' \
	"$(rocemp topo "${BUSY[@]}" --dot | gvpr 'E[color == "red3"] { print(head.name, " ", label) }')"

printf 'SwitchName=%s\n' 'a Nodes=gpu1' 'b Nodes=gpu[2-3]' >slurm
check_eq "Slurm's tree has its own hosts and no more" '[3,4]' \
	"$(query '[.hosts, .top_switches]' --slurm slurm --spines 4)"
check_eq 'the picture names them' $'gpu1\ngpu2\ngpu3' \
	"$(rocemp topo --slurm slurm --spines 4 --dot | gvpr 'N[name == "h*"] { print(label) }')"

refuses '' 'expected xgft'
refuses 'xgft(0;;)' 'height, from 1 to 6'
refuses 'xgft(7;2,2,2,2,2,2,2;1,1,1,1,1,1,1)' 'height, from 1 to 6'
refuses 'xgft(2;4;1,4)' "',' and each level's children"
refuses 'xgft(2;4,4;1,0)' 'parents, from 1 to 1024'
refuses 'xgft(2;4,-4;1,1)' 'children, from 1 to'
refuses 'xgft(2;4294967297,4;1,4)' 'from 1 to 1048576'
refuses 'xgft(2;65536,65536;1,4)' 'limit of 1048576 hosts'
refuses 'xgft(6;1,1,1,1,1,1;1024,1024,1024,1024,1024,1024)' 'limit of 4194304 cables'
refuses 'fat-tree(5)' 'even'
refuses 'fat-tree(4) x' "'\+' or the end"
refuses 'fat-tree(4)+missing(s3.4)' 'switch, from 0 to 3'
refuses 'fat-tree(4)+missing(s1.0-s2.2)' 'no cable joins s1.0 and s2.2'
refuses 'fat-tree(4)+speed(nan;h0)' 'from 0.001 to 1000'
check_fails 'refuses traffic that it would not show' '--dot and --edges' rocemp topo "${BUSY[@]}"
