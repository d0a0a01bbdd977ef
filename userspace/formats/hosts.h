/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_FORMATS_HOSTS_H
#define ROCEMP_FORMATS_HOSTS_H

#include "formats/names.h"
#include "model/rails.h"

/* Overwrites @hosts, and leaves it empty on failure. */
int read_hosts(struct names *hosts, const char *path, struct error *err);
/* Likewise, but refuses a hostlist of over @max_nics NICs before it expands it. */
int read_hosts_within(struct names *hosts, const char *path, uint32_t max_nics, struct error *err);

/* The NICs of a list of ranks. A host that was given no rails is its own NIC, on the first. */
struct host_nics {
	struct name_set set; /* each NIC once, with the line that first names it */
	struct rails rails; /* indexes the set */
};

/* Fails at the first NIC past @max_nics. Free @nics on failure too. */
int hosts_index_nics(struct host_nics *nics, const struct names *hosts, uint32_t max_nics,
		     struct error *err);
void host_nics_free(struct host_nics *nics);

#endif
