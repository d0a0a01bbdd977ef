/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_FORMATS_HOSTLIST_H
#define ROCEMP_FORMATS_HOSTLIST_H

#include "formats/names.h"

/*
 * Appends the names in a Slurm hostlist expression such as "gpu[001-064,070],rack[1-2]n[1-8]".
 * It checks only their length.
 * Fails, before it expands the item at fault, if the item has over @max_item names or @names would
 * grow past READ_MAX_HOSTS.
 */
int hostlist_expand(struct names *names, const char *list, uint32_t max_item, struct error *err);

#endif
