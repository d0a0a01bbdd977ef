/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_FORMATS_NAMES_H
#define ROCEMP_FORMATS_NAMES_H

#include "base/error.h"
#include "base/intern.h"
#include "base/util.h"
#include "model/topo.h"

#define READ_MAX_HOSTS TOPO_MAX_ENDPOINTS
#define READ_MAX_NAME 253

/* Host names, addresses or numbers as the user wrote them, in rank order. A host may repeat. */
struct names {
	char **at;
	size_t n, cap;
	VEC(unsigned int) lines; /* where each stood, if read from a hosts or flows file */
	VEC(char *) rails; /* if read from a hosts file: each one's "NIC,NIC,...", or NULL */
	VEC(char *)
	devices; /* likewise the rails' RDMA devices, at a host's first rank in a line */
};

void names_free(struct names *names);

static inline const char *names_rails(const struct names *names, size_t i)
{
	return i < names->rails.n && names->rails.at[i] ? names->rails.at[i] : names->at[i];
}

/* Numbers names from 0. Letter case, a number's zeros and an address's spelling do not count. */
struct name_set {
	struct names names; /* as first written */
	struct intern index;
	bool exact; /* every byte counts */
};

/* Both take names of up to READ_MAX_NAME bytes. */
uint32_t name_set_add(struct name_set *set, const char *name);
/* Gives INTERN_NONE for a stranger. */
uint32_t name_set_find(const struct name_set *set, const char *name);
void name_set_free(struct name_set *set);

/* Fails unless @name can be a host's name, number or address. */
int name_check(const char *name, struct error *err);
/* Fails if one is a number and the other is not, which betrays a heading or a stray column. */
int name_check_alike(const char *name, const char *first, struct error *err);

#endif
