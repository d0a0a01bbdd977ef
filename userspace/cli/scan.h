/* SPDX-License-Identifier: GPL-2.0-only */
/* For the commands for which the agent asks other agents. */
#ifndef ROCEMP_CLI_SCAN_H
#define ROCEMP_CLI_SCAN_H

#include "cli/client.h"

/* These add NICs' addresses to the "hosts" of @args: that of one host, or those of a hosts file. */
int scan_add_host(struct cli *cli, json_t *args, const char *host);
int scan_add_file(struct cli *cli, json_t *args, const char *path);

/* Borrows @args. Asks until the scan has ended, and gives its result or NULL. */
json_t *scan_await(struct cli *cli, const char *command, json_t *args);
/* Likewise for a view of the links of whole jobs, which their leaders have. It takes @args. */
json_t *scan_whole(struct cli *cli, const char *command, json_t *args);
/* Prints the hosts that are left out, and the notes. */
void scan_print_doubts(const json_t *result);

#endif
