/* SPDX-License-Identifier: GPL-2.0-only */
/* The page of 'rocemp verify --report'. It names no address, host or network device. */
#ifndef ROCEMP_CLI_VERIFY_REPORT_H
#define ROCEMP_CLI_VERIFY_REPORT_H

#include <jansson.h>

#include "cli/cli.h"
#include "model/nic.h"

/* Starts a page with what the host has. */
json_t *verify_report_new(const struct nic *nic);
/* @fmt is the evidence for @result. Any address in it, and the NIC's names, are left out. */
void verify_report_add(json_t *page, const struct nic *nic, const char *check, const char *result,
		       const char *fmt, ...) __attribute__((format(printf, 5, 6)));
/* Prints it as Markdown, or as JSON. */
void verify_report_print(const struct cli *cli, json_t *page);

#endif
