/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_SEARCH_H
#define ROCEMP_MODEL_SEARCH_H

#include "model/path.h"

/* Decides which probes to send, so as to find every path to one peer from few replies. */
struct search;

/* In place of a TTL: the probe is to go all the way, and find the members at its ends. */
#define SEARCH_ENDS 15

struct search_probe {
	uint16_t port;
	uint8_t kind; /* enum port_kind */
	uint8_t ttl;
};

/* With @echo it finds each path's echo port too. */
struct search *search_new(uint32_t nr_hops, bool echo);
void search_free(struct search *search);
/* Before anything else: it passes over the first @n ports that it would try. */
void search_skip(struct search *search, uint32_t n);
/* Before anything else: one end, or both, is a bond. */
void search_span_bonds(struct search *search);
/* Before the first probe: @port is in use, so it is to be among the ports of its path. */
void search_keep(struct search *search, uint16_t port);

/* Gives false if nothing is worth sending now. With no probe outstanding, that is the end. */
bool search_next(struct search *search, struct search_probe *probe);
/* Takes late replies too. Gives true if search_paths() may have more to tell. */
bool search_answer(struct search *search, const struct search_probe *probe, const struct addr *hop);
bool search_answer_ends(struct search *search, const struct search_probe *probe,
			struct path_ends ends);
/* Whether the one probe that is outstanding tests a port that may never be answered. */
bool search_is_inquiring(const struct search *search);
/* @telling: it was sent so slowly that a rate limit is an unlikely cause. */
void search_lost(struct search *search, const struct search_probe *probe, bool telling);

/* The paths that are known from end to end so far. */
void search_paths(const struct search *search, struct paths *paths);

#endif
