# SPDX-License-Identifier: GPL-2.0-only
# Turns the records of bench.sh into a summary, and that into a table.

def row:
	map(.value) as $values
	| {case: .[0].case, row: .[0].row, mean: ($values | add / length), least: ($values | min),
	   most: ($values | max), target_min: .[0].min, target_max: .[0].max, values: $values,
	   ok: all(.value >= (.min // -infinite) and .value <= (.max // infinite))};

# $broken has a line for each case that did not run to its end.
def summary($name; $what; $broken):
	(to_entries | group_by(.value | [.case, .row]) | sort_by(.[0].key) | map(map(.value) | row))
	as $rows
	| ($broken | split("\n")[:-1]) as $broken
	| {benchmark: $name, rows: $rows, broken: $broken, ok: ($broken == [] and all($rows[]; .ok)),
	   what: $what, figure: (($rows | map(select(.target_min and (.target_max | not)).least) | min)
	   // ($rows | map(select(.target_max > 0 and (.target_min | not)) | .most / .target_max) | max))};

def pad($width): tostring | . + " " * ([$width - length, 1] | max);

def fixed:
	if . == null then "none"
	else (. * 1000 | round) as $n | "\($n / 1000 | floor).\($n % 1000 + 1000 | tostring[1:])"
	end;

def target:
	if .target_max then "\(.target_min // 0) to \(.target_max)"
	elif .target_min then ">= \(.target_min)"
	else ""
	end + if .ok then "" else "  MISSED" end;

def table:
	([.rows[].row | length] | max + 2) as $width
	| def line: [(.[0] | pad(12)), (.[1] | pad($width)), (.[2:6][] | pad(8)), .[6]] | add;
	(["CASE", "", "RUNS", "MEAN", "LEAST", "MOST", "TARGET"] | line),
	(.rows[] | [.case, .row, (.values | length), (.mean, .least, .most | fixed), target] | line),
	"Soft-RoCE in QEMU, with no PFC or DCQCN.",
	(.broken[] | "Case \(.) broke off, for the reason above."),
	"\(.benchmark): \(if .ok then "met" else "MISSED" end); \(.what): \(.figure | fixed)";
