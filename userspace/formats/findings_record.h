/* SPDX-License-Identifier: GPL-2.0-only */
/* A NIC's findings, as agents tell them. Documentation/internals/protocols.md has the format. */
#ifndef ROCEMP_FORMATS_FINDINGS_RECORD_H
#define ROCEMP_FORMATS_FINDINGS_RECORD_H

#include <jansson.h>

#include "model/findings.h"

/* @now_ns is on the clock of the finding's health. */
json_t *finding_pack(const struct finding *finding, uint64_t now_ns);
/* Reads all of a peer's record but its jobs. After a failure there is nothing to free. */
bool pair_findings_unpack(const json_t *record, struct pair_findings *pair);

/* An object of keys and their names. Unpacking adds what is sound, up to @max names in all.
 */
json_t *name_table_pack(const struct name_table *table);
void name_table_unpack(struct name_table *table, json_t *object, size_t max);

#endif
