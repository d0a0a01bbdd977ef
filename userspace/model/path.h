/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_PATH_H
#define ROCEMP_MODEL_PATH_H

#include "lib/addr.h"
#include "model/topo.h"

#define PATH_MAX_HOPS (2 * TOPO_MAX_HEIGHT - 1)
#define PATHS_MAX 4096

/* A source port picks one path for each destination port, so a path has one of each kind. */
enum port_kind {
	PORT_ROCE,
	PORT_ECHO, /* towards the port that answers end-to-end probes */
	NR_PORT_KINDS
};

/* The distinct ways from one NIC to another, as the switches' replies show them, sorted by hops. */
struct paths {
	uint32_t n;
	uint32_t nr_hops; /* switches on each; 0 on a shared segment */
	struct addr *hops; /* nr_hops for each path in turn */
	uint16_t (*ports)[NR_PORT_KINDS]; /* 0 if none was found; NULL for another host's paths */
};

static inline const struct addr *path_hops(const struct paths *paths, uint32_t path)
{
	return paths->hops + (size_t)path * paths->nr_hops;
}

/* Both give -1 if there is no such path. */
int paths_find_port(const struct paths *paths, uint16_t roce_port);
int paths_find_hops(const struct paths *paths, const struct addr *hops, uint32_t nr_hops);

/* Ports aside. */
bool paths_equal(const struct paths *a, const struct paths *b);
/* Ports too, so both must be this host's own. */
bool paths_identical(const struct paths *a, const struct paths *b);
void paths_copy(struct paths *to, const struct paths *from);
void paths_free(struct paths *paths);

#endif
