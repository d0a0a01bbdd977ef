/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_READ_NAMES_H
#define ROCEMP_CLI_READ_NAMES_H

#include "cli/read.h"
#include "lib/intern.h"

/* Numbers names from 0. Letter case, a number's zeros and an address's spelling do not count. */
struct name_set {
	struct names names; /* as first written */
	struct intern index;
};

/* Both take names that name_check() passes. */
uint32_t name_set_add(struct name_set *set, const char *name);
/* Gives INTERN_NONE for a stranger. */
uint32_t name_set_find(const struct name_set *set, const char *name);
void name_set_free(struct name_set *set);

/* Fails unless @name can be a host's name, number or address. */
int name_check(const char *name, struct error *err);
/* Fails if one is a number and the other is not, which betrays a heading or a stray column. */
int name_check_alike(const char *name, const char *first, struct error *err);

#endif
