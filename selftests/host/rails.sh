#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Multi-rail trees, offline: their cabling, their comparison, and plans over rails.

# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"
cd "$TEST_TMP" || exit

TREE='leaf-spine(4,2,2)'
PORTS='map(map(ltrimstr("h") | tonumber))'

# query FILTER ARGUMENT...
query()
{
	rocemp -j "${@:2}" | jq -c "$1"
}

check_eq 'on one leaf' '[[0,1],[2,3],[4,5],[6,7]]' \
	"$(query "$PORTS" topo --rails --topology "$TREE+rails(2,leaf)")"
check_eq 'on the leaves of a pod' '[[0,2],[1,3],[4,6],[5,7]]' \
	"$(query "$PORTS" topo --rails --topology "$TREE+rails(2)")"
check_eq 'on planes' '[[0,4],[1,5],[2,6],[3,7]]' \
	"$(query "$PORTS" topo --rails --topology "$TREE+rails(2,planes)")"
check_eq 'planes share no spine' '[4,16]' \
	"$(query '[.top_switches, ([.levels[].cables] | add)]' topo --topology "$TREE+rails(2,planes)")"
check_fails 'rails must divide a level' 'multiple of 3' rocemp topo --topology "$TREE+rails(3)"
check_fails 'rails come first' 'right after' rocemp topo --topology "$TREE+missing(h0)+rails(2)"

# By hand. A failed leaf cuts its host off from the 3 others: 4 of 6 switches, half of the pairs.
check_eq 'comparison' '[["leaf",6,16,300,2,1,333],["pod",6,16,233,2,2,0],["planes",8,16,233,2,2,0]]' \
	"$(query 'map([.place, .switches, .cables, (.mean_switches * 100 | floor), .cable_disjoint,
		.switch_disjoint, (.cut_off * 1000 | floor)])' topo --compare --topology "$TREE")"
# Of 15 pairs of switches, a pod's leaves cut 5 of 6 pairs of hosts off, twice, and the spines 4.
check_eq 'two failures' $((1000 * 14 / 90)) \
	"$(query '.[1].cut_off * 1000 | floor' topo --compare --failures 2 --topology "$TREE")"
check_eq 'rails that keep under their leaves gain on a slim tree' '[0.5,2,2]' \
	"$(query 'map(.throughput[])' topo --compare --pattern 'shift(2)' --topology 'leaf-spine(2,4,1)')"
check_fails 'a damaged tree is not compared' 'whole tree' \
	rocemp topo --compare --topology "$TREE+missing(s2.0)"

RING=(plan --pattern ring --topology)
check_eq 'aligned traffic stays off the spines' '[16,0]' \
	"$(query '[(.flows | length), .max_link_load]' "${RING[@]}" 'leaf-spine(4,4,4)+rails(4)')"
check_eq 'planes are planned without a collision' '[32,1]' \
	"$(query '[(.flows | length), .max_link_load]' plan --pattern 'shift(5)' \
		--topology 'leaf-spine(8,4,4)+rails(2,planes)')"
check_eq 'a host with one rail gets all its data there' '[[0,1,2],[1,4,2],[4,5,1],[6,7,1],[5,0,1],[7,2,1]]' \
	"$(query '.flows | map([.src, .dst, .bytes / 1000])' "${RING[@]}" "$TREE+rails(2)+missing(h3)" \
		--bytes 2000)"

rocemp topo --rails --topology "$TREE+rails(2)" >hosts
check_eq '--rails prints a hosts file' "$(query . "${RING[@]}" "$TREE+rails(2)")" \
	"$(query . "${RING[@]}" "$TREE" --hosts hosts)"
printf '%s\n' {a,b}-{0,1} >names
printf '\xef\xbb\xbfa,b\tRAILS = "*-0, *-1"\r\n' >hosts
check_eq "* is the host's name" '["a-0","a-1","b-0","b-1"]' \
	"$(query '.flows | map(.src_name)' "${RING[@]}" 'leaf-spine(2,2,2)' --names names --hosts hosts)"

printf '%s\n' 'a rails=0,-' 'b rails=-,3' 'c rails=4,6' >hosts
check_eq 'hosts that share no rail are left out' 2 \
	"$(query '.flows | length' "${RING[@]}" "$TREE" --hosts hosts 2>warning)"
check 'and named' grep -q '1 flows .* rank 0 to 1' warning
printf '%s\n' '0 1' '0 4' >flows
check_eq 'so is a flow between planes' 1 \
	"$(query '.flows | length' plan --topology "$TREE+rails(2,planes)" --flows flows 2>warning)"
check 'and named' grep -q 'port 0 to 4: their planes' warning

while read -r error line; do
	printf '%s\n' 'z rails=6,7' "$line" >hosts
	check_fails "refuses '$line'" "hosts:2: .*$error" rocemp "${RING[@]}" "$TREE" --hosts hosts
done <<END
empty a rails=0,,1
no.rail a rails=-,-
share a,b rails=0,1
twice a rails=0 rails=1
at.most.16 a rails=$(seq -s, 17)
not.in.the.topology a rails=0,99
END
