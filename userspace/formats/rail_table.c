// SPDX-License-Identifier: GPL-2.0-only
#include "formats/rail_table.h"

#include "base/text.h"
#include "base/util.h"
#include "model/topo.h"

json_t *rail_report_make(const json_t *rows)
{
	json_t *report = json_array(), *row;
	size_t i;

	json_array_foreach(rows, i, row)
		if (json_is_string(json_object_get(row, "address")))
			json_array_append_new(
				report, json_pack("{sO sO}", "dev", json_object_get(row, "dev"),
						  "address", json_object_get(row, "address")));
	return report;
}

int rail_report_check(const json_t *report, struct error *err)
{
	bool sound = json_is_array(report);
	struct addr addr;
	json_t *nic;
	size_t i;

	if (json_array_size(report) > TOPO_MAX_RAILS)
		return error_set(err, "a host has %zu RoCE devices; name at most %d in its 'dev'",
				 json_array_size(report), TOPO_MAX_RAILS);
	json_array_foreach(report, i, nic)
		sound &= json_is_string(json_object_get(nic, "dev")) &&
			 addr_from_json(&addr, json_object_get(nic, "address"));
	return sound ? 0 : error_set(err, "a report is malformed; run one release throughout");
}

static json_t *report_find(const json_t *report, const json_t *like)
{
	json_t *nic;
	size_t i;

	json_array_foreach(report, i, nic)
		if (json_equal(json_object_get(nic, "dev"), json_object_get(like, "dev")))
			return nic;
	return NULL;
}

/*
 * A host that has lost a NIC must leave a gap, so NICs take the rails of their namesakes on the
 * host that has the most. Where the names differ, they take the rails in order.
 */
static json_t *row_make(const json_t *report, const json_t *fullest)
{
	json_t *row = json_array(), *nic;
	bool by_name = true;
	size_t i;

	json_array_foreach(report, i, nic)
		by_name &= !!report_find(fullest, nic);
	for (i = 0; json_array_size(report) && i < json_array_size(fullest); i++) {
		nic = by_name ? report_find(report, json_array_get(fullest, i)) :
				json_array_get(report, i);
		json_array_append(row, json_object_get(nic, "address") ?: json_null());
	}
	return row;
}

json_t *rail_table_make(const json_t *reports)
{
	json_t *table = json_array(), *report;
	const json_t *fullest = NULL;
	size_t i;

	json_array_foreach(reports, i, report)
		if (json_array_size(report) > json_array_size(fullest))
			fullest = report;
	json_array_foreach(reports, i, report)
		json_array_append_new(table, row_make(report, fullest));
	return table;
}

char *rail_table_line(const char *host, const json_t *row)
{
	bool sound = json_array_size(row) <= TOPO_MAX_RAILS, has_nic = false;
	char *line = xasprintf("%s rails=", host);

	for (size_t i = 0; sound && i < json_array_size(row); i++) {
		const json_t *cell = json_array_get(row, i);
		struct addr addr = {};
		char *old = line;

		sound = json_is_null(cell) || addr_from_json(&addr, cell);
		has_nic |= !json_is_null(cell);
		line = xasprintf("%s%s%s", old, i ? "," : "",
				 json_is_null(cell) ? "-" : addr_str(&addr));
		free(old);
	}
	if (sound && has_nic)
		return line;
	free(line);
	return NULL;
}
