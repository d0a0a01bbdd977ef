/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_READ_NCCL_MATCH_H
#define ROCEMP_CLI_READ_NCCL_MATCH_H

#include "cli/read_nccl_log.h"

struct nccl_connection {
	const struct nccl_end *send, *receive;
	const struct nccl_member *sender;
};

struct nccl_connections {
	struct nccl_connection *at;
	size_t n, cap;
};

/* Joins the two ends of each connection, or names the ranks whose lines are missing. */
int nccl_match(struct nccl_connections *connections, const struct nccl_log *log, struct error *err);

#endif
