/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_READ_H
#define ROCEMP_CLI_READ_H

#include "lib/error.h"
#include "model/flow.h"

/* Host names, addresses or numbers as the user wrote them, in rank order. A host may repeat. */
struct names {
	char **at;
	size_t n, cap;
};

void names_free(struct names *names);

int read_hosts(struct names *hosts, const char *path, struct error *err);
/* The flows' src and dst index @hosts, which lists each name once, in order of first sight. */
int read_flows(struct flows *flows, struct names *hosts, const char *path, struct error *err);

#endif
