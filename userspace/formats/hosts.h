/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_FORMATS_HOSTS_H
#define ROCEMP_FORMATS_HOSTS_H

#include "formats/names.h"

/* Overwrites @hosts, and leaves it empty on failure. */
int read_hosts(struct names *hosts, const char *path, struct error *err);
/*
 * Lists each rank's NIC on each rail, with NULL where it has none, and gives the number of rails.
 * A host that was given no rails is its own NIC, on the first.
 */
uint32_t hosts_list_nics(struct names *nics, const struct names *hosts);

#endif
