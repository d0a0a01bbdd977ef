/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_READ_H
#define ROCEMP_CLI_READ_H

#include "lib/error.h"
#include "model/flow.h"

#define READ_MAX_HOSTS TOPO_MAX_ENDPOINTS
#define READ_MAX_NAME 253
#define READ_MAX_FLOWS (1U << 24)
#define READ_DEFAULT_BYTES (1U << 20)

/* Host names, addresses or numbers as the user wrote them, in rank order. A host may repeat. */
struct names {
	char **at;
	size_t n, cap;
	VEC(unsigned int) lines; /* where each stood, if read from a hosts or flows file */
	VEC(char *) rails; /* if read from a hosts file: each one's "NIC,NIC,...", or NULL */
};

void names_free(struct names *names);

static inline const char *names_rails(const struct names *names, size_t i)
{
	return i < names->rails.n && names->rails.at[i] ? names->rails.at[i] : names->at[i];
}

/* A reader overwrites its results, and leaves them empty if it fails. "-" is standard input. */

int read_hosts(struct names *hosts, const char *path, struct error *err);
/*
 * Lists each rank's NIC on each rail, with NULL where it has none, and gives the number of rails.
 * A host that was given no rails is its own NIC, on the first.
 */
uint32_t hosts_list_nics(struct names *nics, const struct names *hosts);
/* The flows' src and dst index @hosts, which lists each name once, in order of first sight. */
int read_flows(struct flows *flows, struct names *hosts, const char *path, struct error *err);
/*
 * Reads the output of NCCL_DEBUG=INFO, in any number of files. The flows index @nics. @hosts may
 * be empty; its rails say which address each of a host's devices has.
 */
int read_nccl(struct flows *flows, struct names *nics, const char *const *paths, size_t n,
	      const struct names *hosts, struct error *err);
/*
 * Reads Slurm's topology.conf. @spines is NULL, or the parents of a switch at each level from the
 * leaves up, as in "4" or "4,8". Small subtrees are padded to the size of the largest: @hosts names
 * every endpoint, and holds NULL for those that are padding.
 */
int read_slurm_topology(struct topo *topo, struct names *hosts, const char *path,
			const char *spines, struct error *err);

#endif
