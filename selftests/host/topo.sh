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

mkdir conf
for pod in 0 1; do
	printf "SwitchName=pod$pod-rail%d Nodes=gpu${pod}[1-4]\n" {0..7}
done >conf/leaves
{
	echo 'Include leaves'
	printf 'SwitchName=spine%d Switches=pod[0-1]-rail[0-7]\n' {1..32}
	echo 'SwitchName=unplaced Nodes=login'
} >conf/rails
RAILS=(--slurm conf/rails)
for spines in '' --spines=32; do
	check_eq "rail leaves share their spines${spines:+ with $spines}" '["xgft(2;4,16;1,32)",8,8,32]' \
		"$(query '[.shape, .hosts, .rails, .top_switches]' "${RAILS[@]}" ${spines:+"$spines"} 2>warning)"
done
check 'a loose host is left out of the picture, with a word' grep -q 'left out: 1' warning
check_eq "edges have the file's names" '["pod1-rail7","spine32"]' \
	"$(query 'last | [.lower_name, .upper_name]' "${RAILS[@]}" --edges 2>/dev/null)"
printf 'gpu%s\n' 01 11 >job
check_eq 'a job runs on every rail, and keeps to it' '[16,["pod0-rail7","pod1-rail7"],true]' \
	"$(rocemp -j plan "${RAILS[@]}" --hosts job --pattern ring | jq -c '.flows |
		[length, (.[7].switches | [first, last]), all(.switches[1] | startswith("spine"))]')"
check_eq 'so does a flows file, unless it names ports' $'8\n1' \
	"$(for port in '' .rail3; do
		rocemp -j plan "${RAILS[@]}" --flows - <<<"gpu01$port gpu11$port" | jq '.flows | length'
	done)"
check_fails 'a job with the loose host is refused' 'conf/rails:34: login shares no switch' \
	rocemp plan "${RAILS[@]}" --pattern ring
echo 'Include loop' >loop
check_fails 'refuses a file that includes itself' 'included twice' rocemp topo --slurm loop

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
