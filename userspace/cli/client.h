/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_CLIENT_H
#define ROCEMP_CLI_CLIENT_H

/* Talks to the agent. */

#include <stdio.h>

#include "cli/output.h"

/* Takes @args. Gives the result, or NULL with cli->err set. */
json_t *client_call(struct cli *cli, const char *command, json_t *args);
/* Likewise, and prints the result. Gives 0 or -1. */
int client_print(struct cli *cli, const char *command, json_t *args, const struct column *columns);
/* Takes @rows, links or paths, which may be NULL. Prints those in trouble first. */
int client_print_ranked(struct cli *cli, json_t *rows, const struct column *columns);
/* Like client_call(), but gives the connection, from which more lines follow. */
FILE *client_subscribe(struct cli *cli, const char *command, json_t *args);

/*
 * Reads "[--dev IFNAME] WORD..." into the arguments of a call, with from @min to @max words, which
 * are then at argv[optind]. Gives NULL with cli->err set.
 */
json_t *client_parse(struct cli *cli, int argc, char **argv, int min, int max);
/* Adds "peer" to @args. On failure it frees them and gives NULL. */
json_t *client_add_peer(struct cli *cli, json_t *args, const char *host);

/* Long work, which the agent is asked about again and again. Zero it first. */
struct progress {
	unsigned int nr_waits;
};

/* Shows a line on a terminal, and sleeps a little. */
void progress_wait(struct progress *progress, const char *fmt, ...)
	__attribute__((format(printf, 2, 3)));
void progress_end(const struct progress *progress);

#endif
