/* SPDX-License-Identifier: GPL-2.0-only */
/* What people call the switches and ports that traces show as addresses. */
#ifndef ROCEMP_MODEL_HOP_NAMES_H
#define ROCEMP_MODEL_HOP_NAMES_H

#include "base/intern.h"
#include "base/util.h"
#include "model/health.h"

#define SWITCH_NAME_MAX 253
#define PORT_NAME_MAX 63

/* A name for each link, or for each address if @from is none. It is empty when zeroed. */
struct name_table {
	struct intern keys;
	VEC(char *) names;
};

/* The operator's file. */
struct switch_names {
	struct name_table switches, ports;
};

/* The sources of names, of which the first wins. Any of them may be NULL. */
struct name_sources {
	const struct switch_names *file;
	const struct name_table *ports; /* as the switches tell them, by RFC 5837 */
	const struct name_table *dns;
};

/* The far end of a link. */
struct hop_name {
	char node[SWITCH_NAME_MAX + 1]; /* the switch's name, or else the address */
	char port[PORT_NAME_MAX + 1]; /* by which packets come in; empty if it is not known */
	bool named; /* @node is no mere address */
};

struct hop_text {
	char text[SWITCH_NAME_MAX + PORT_NAME_MAX + 2];
};

struct link_key_text {
	char text[2 * INET6_ADDRSTRLEN];
};

/* A key is spelt "TO", or "FROM TO". */
struct link_key_text link_key_format(const struct link_key *key);
bool link_key_parse(struct link_key *key, const char *text);

/* All but printable ASCII becomes '?'. An empty name says that there is none. */
void name_table_set(struct name_table *table, const struct link_key *key, const char *name);
/* Gives NULL if the key was never set. */
const char *name_table_get(const struct name_table *table, const struct link_key *key);
void name_table_free(struct name_table *table);
void switch_names_free(struct switch_names *names);

struct hop_name hop_name(const struct name_sources *sources, const struct link_key *key);
/* "SWITCH:PORT", or "SWITCH". */
struct hop_text hop_format(const struct hop_name *name);

/* A switch goes by the first of its names, or else by its lowest address. @other may be NULL. */
bool switch_name_precedes(const char *name, const char *other);

/* The link into a path's switch number @hop, counted from 0. */
static inline struct link_key hop_key(const struct addr *hops, uint32_t hop)
{
	return (struct link_key){ hop ? hops[hop - 1] : (struct addr){}, .to = hops[hop] };
}

#endif
