/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_FABRIC_PAGE_H
#define ROCEMP_CLI_FABRIC_PAGE_H

#include <jansson.h>

#include "base/error.h"

/*
 * @report is that of "fabric show --all". One of a plan has "planned" set, and needs only its
 * "links" and their count.
 */
int fabric_page_write(const json_t *report, const char *path, struct error *err);
/* Its first line, which the caller frees. */
char *fabric_summary(const json_t *report);

#endif
