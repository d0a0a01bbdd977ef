/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The rails of a job's hosts, as 'rocemp gather' passes them round. A host's report lists its NICs
 * as {"dev", "address"}. The table has a row for each host, with an address or null for each rail.
 */
#ifndef ROCEMP_FORMATS_RAIL_TABLE_H
#define ROCEMP_FORMATS_RAIL_TABLE_H

#include <jansson.h>

#include "base/error.h"

/* Gives the report that the rows of "rail-show" amount to. */
json_t *rail_report_make(const json_t *rows);
int rail_report_check(const json_t *report, struct error *err);
/* @reports has a checked report, or null, for each host. One that has no NIC gets an empty row. */
json_t *rail_table_make(const json_t *reports);
/* Gives the host's line of a hosts file, or NULL if the row has no address or is malformed. */
char *rail_table_line(const char *host, const json_t *row);

#endif
