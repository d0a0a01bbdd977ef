#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The alert rules and the dashboard: what they make of given series, and that the agent has those.

# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=scripts/lib/unpack.sh
source "$ROCEMP_ROOT/scripts/lib/unpack.sh"

RULES=$ROCEMP_ROOT/packaging/alerts.yml DASHBOARD=$ROCEMP_ROOT/packaging/dashboard.json

# JSON is YAML, so promtool takes the panels' queries for rules.
queries_are_sound()
{
	jq '{groups: [{name: "panels", rules: [.panels[] | {record: "panel:\(.id)", expr: .targets[].expr}]}]}' \
		"$DASHBOARD" >"$TEST_TMP/panels.yml" && promtool check rules "$TEST_TMP/panels.yml"
}

# Prints the names of the metrics that the files speak of.
metrics_in()
{
	grep -oh 'rocemp_[a-z_]*' "$@" | sort -u
}

check 'each rule fires for its fault, and for nothing else' \
	promtool test rules "$ROCEMP_ROOT/selftests/alerts/test.yml"
check_eq 'and each is tested' "$(sed -n 's/.*- alert: //p' "$RULES" | sort)" \
	"$(grep -o 'Rocemp[A-Za-z]*' "$ROCEMP_ROOT/selftests/alerts/test.yml" | sort -u)"
check "the dashboard's queries are sound" queries_are_sound
check_eq 'the agent has every metric that they use' "$(metrics_in "$RULES" "$DASHBOARD")" \
	"$(metrics_in "$RULES" "$DASHBOARD" | grep -xFf <(metrics_in "$ROCEMP_ROOT/Documentation/reference/metrics.md"))"
