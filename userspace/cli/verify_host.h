/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_VERIFY_HOST_H
#define ROCEMP_CLI_VERIFY_HOST_H

#include <jansson.h>
#include <stdio.h>

#include "cli/cli.h"
#include "linux/transfer.h"

#define VERIFY_MAX_MS 60000

/* A host that takes part in 'rocemp verify'. This one and the others obey the same requests. */
struct verify_host {
	struct addr addr;
	/* Another: */
	FILE *connection;
	/* This one: */
	struct cli *cli;
	struct nic nic;
	struct transfer *transfer;
	json_t *request; /* that awaits verify_host_reply() */
};

/* @dev may be NULL, for the device that the route to @peer takes. */
int verify_host_open(struct verify_host *self, struct cli *cli, const char *dev,
		     const struct addr *peer);
int verify_host_connect(struct verify_host *host, const struct verify_host *self,
			const struct addr *addr, struct error *err);
/* Also after a failure. */
void verify_host_close(struct verify_host *host);

/* Takes @request. Another host begins at once, and this one when its reply is asked for. */
void verify_host_ask(struct verify_host *host, json_t *request);
/* Gives NULL with @err set. */
json_t *verify_host_reply(struct verify_host *host, struct error *err);

/* Answers the requests on @connection, until it ends or one fails. */
int verify_host_obey(struct verify_host *self, FILE *connection, const struct addr *leader,
		     struct error *err);
/* Obeys @leader, and nobody else, for one test. */
int verify_host_serve(struct verify_host *self, const struct addr *leader, struct error *err);

#endif
