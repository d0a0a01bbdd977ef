#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The benchmarks' help, and scripts/report on results that pass through their own summary.

# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"

REPORT=$ROCEMP_ROOT/scripts/report
# shellcheck disable=SC2016 # matplotlib would take it for a formula
HOSTILE='<script>$\frac$'

# result BENCHMARK CASE: from lines of ROW|VALUE|MIN.
result()
{
	jq -Rn -L "$ROCEMP_ROOT/scripts/lib" --arg name "$1" --arg case "$2" 'include "bench";
		[inputs | split("|") | {$case, row: .[0], value: (.[1] | tonumber), min: (.[2] | fromjson)}]
		| summary($name; "the worst share"; "")'
}

# verdict RECORD...: the last line of a benchmark with those records, all of one case.
verdict()
{
	printf '{"case": "c", %s}\n' "$@" | jq -rs -L "$ROCEMP_ROOT/scripts/lib" \
		'include "bench"; [summary("b"; "share"; "") | table][-1]'
}

OURS='"row": "ours", "value": 0.75, "min": 0.5'
check_eq 'a row that meets its target but loses to its baseline is named' \
	"b: MISSED (c, ours: 0.750 loses to 0.800 of 'ECMP'); share: 0.750" \
	"$(verdict "$OURS" '"row": "ECMP", "value": 0.8' '"row": "ours", "baseline": "ECMP", "slack": 0.03')"
check_eq 'it may lose by its slack' 'b: met; share: 0.750' \
	"$(verdict "$OURS" '"row": "ECMP", "value": 0.78' '"row": "ours", "baseline": "ECMP", "slack": 0.03')"
check_eq 'each miss is named, and a baseline must have run' \
	"b: MISSED (c, ours: 'ECMP' was not measured; c, lost: 2.000 is over 0); share: 0.750" \
	"$(verdict "$OURS" '"row": "lost", "value": 2, "max": 0' '"row": "ours", "baseline": "ECMP", "slack": 0')"

cd "$TEST_TMP" || exit
printf '%s\n' 'ECMP, 1 QP|0.3|null' 'ECMP, 1 QP|0.5|null' 'rocemp, label|0.97|0.95' | result ring full >ring.json
printf '\xef\xbb\xbf%s' "$(echo "$HOSTILE|0.5|0.9" | result "$HOSTILE" "$HOSTILE" | sed 's/$/\r/')" >odd.json
echo '{"benchmark": "new", "ok": true, "steps": [{"faults": 207}]}' >new.json

check 'it takes several results' "$REPORT" ring.json odd.json - -o page.html <new.json
check_eq 'with the headline, and a plot for each case' 3 "$(grep -c 'src="data:image/png' page.html)"
check 'it refers to nothing outside' lacks '(src|href)="' sed -E 's/(src|href)="(#|data:)//g' page.html
check 'it gives the figures' grep -q '<td>ECMP, 1 QP</td><td>2</td><td>0.4</td><td>0.3</td>' page.html
check_eq 'and the verdicts' 'met MISSED met' "$(sed -n 's|^<h2.*">\(.*\)</span></h2>|\1|p' page.html | xargs)"
check_eq 'text stays text' 0 "$(grep -c '<script' page.html)"
check 'an unknown shape becomes tables' grep -q '<td>207</td>' page.html

cp page.html before.html
printf '{\n"ok": tru' >cut.json
echo '{"benchmark": "plan", "ok": true}' >short.json
check_fails 'a broken file is named, with its line' 'cut.json:2: ' "$REPORT" ring.json cut.json -o page.html
check_fails 'so is one that lacks a field' "short.json: .*'target'" "$REPORT" short.json -o page.html
check 'and the page stays as it was' cmp page.html before.html

for name in "$ROCEMP_ROOT"/scripts/benches/*; do
	XDG_CACHE_HOME=/dev/null "$ROCEMP_ROOT/scripts/bench" "${name##*/}" --help >help &&
		grep -qi "^usage: .*${name##*/}" help || echo "${name##*/}"
done >helpless
check_silent "each benchmark's help needs no download" cat helpless
check_eq 'help that cannot be written still ends the script' 0 \
	"$("$ROCEMP_ROOT/scripts/benches/tracing" --help nonsense 2>&1 >/dev/full | grep -c nonsense)"
