# SPDX-License-Identifier: GPL-2.0-only
# Turns the records of bench.sh into a summary, and that into a table.

def pad($width): tostring | . + " " * ([$width - length, 1] | max);

def fixed:
	if . == null then "none"
	elif . < 0 then "-" + (-. | fixed)
	else (. * 1000 | round) as $n | "\($n / 1000 | floor).\($n % 1000 + 1000 | tostring[1:])"
	end;

def mean: add / length;

def standard_error:
	if length < 2 then null
	else mean as $mean | (map(. - $mean | . * .) | add) / (length - 1) / length | sqrt
	end;

def row:
	map(.value) as $values
	| {case: .[0].case, row: .[0].row, mean: ($values | mean), least: ($values | min),
	   most: ($values | max), standard_error: ($values | standard_error), target_min: .[0].min,
	   target_max: .[0].max, values: $values};

# Adds the row's baseline, if one of the $links names it.
def with_baseline($links; $rows):
	. as $row
	| first(($links[] | select([.case, .row] == [$row.case, $row.row])), null) as $link
	| if $link == null then .
	  else . + {baseline: $link.baseline, slack: $link.slack, baseline_mean:
		first(($rows[] | select([.case, .row] == [$link.case, $link.baseline]).mean), null)}
	  end;

# Each way in which a row misses.
def misses:
	(select(.least < (.target_min // -infinite)) | "\(.least | fixed) is under \(.target_min)"),
	(select(.most > (.target_max // infinite)) | "\(.most | fixed) is over \(.target_max)"),
	(select(.baseline and .baseline_mean == null) | "'\(.baseline)' was not measured"),
	(select(.baseline_mean and .mean < .baseline_mean - .slack - 1e-9)
	 | "\(.mean | fixed) loses to \(.baseline_mean | fixed) of '\(.baseline)'");

# $broken has a line for each case that did not run to its end.
def summary($name; $what; $broken):
	map(select(.baseline)) as $links
	| (map(select(.baseline | not)) | to_entries | group_by(.value | [.case, .row])
	   | sort_by(.[0].key) | map(map(.value) | row)) as $rows
	| ($rows | map(with_baseline($links; $rows) | .ok = ([misses] == []))) as $rows
	| ($broken | split("\n")[:-1]) as $broken
	| [($rows[] | "\(.case), \(.row): \(misses)"), ($broken[] | "\(.) broke off"),
	   (select($rows == []) | "nothing was measured")] as $missed
	| {benchmark: $name, rows: $rows, broken: $broken, missed: $missed, ok: ($missed == []),
	   what: $what, figure: (($rows | map(select(.target_min and (.target_max | not)).least) | min)
	   // ($rows | map(select(.target_max > 0 and (.target_min | not)) | .most / .target_max) | max))};

def target:
	[if .target_max then "\(.target_min // 0) to \(.target_max)"
	 elif .target_min then ">= \(.target_min)"
	 else empty
	 end,
	 (select(.baseline_mean) | "mean >= \(.baseline_mean - .slack | fixed)")] as $targets
	| ($targets | join(", ")) + if .ok then "" else "  MISSED" end;

def table:
	(if .icmp_limit == "off" then .rows[].row += " (no ICMP limit)" else . end)
	| ([.rows[].row | length] | max + 2) as $width
	| def line: [(.[0] | pad(12)), (.[1] | pad($width)), (.[2:7][] | pad(8)), .[7]] | add;
	(["CASE", "", "RUNS", "MEAN", "STDERR", "LEAST", "MOST", "TARGET"] | line),
	(.rows[] | [.case, .row, (.values | length), (.mean, .standard_error, .least, .most | fixed), target]
	 | line),
	"\(if .benchmark == "sim" then "Simulated" else "Soft-RoCE in QEMU" end), with no PFC or DCQCN.",
	(.broken[] | "Case \(.) broke off, for the reason above."),
	"\(.benchmark): \(if .ok then "met" else "MISSED (\(.missed | join("; ")))" end); \(.what): \(.figure | fixed)";
