/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_FORMATS_PINS_H
#define ROCEMP_FORMATS_PINS_H

#include "base/error.h"
#include "model/flow.h"

struct pins {
	struct route *at;
	size_t n, cap;
};

/* How a file's host names become the endpoints of a tree. */
struct host_lookup {
	const struct topo *topo;
	int (*find)(const void *context, const char *host, uint32_t *endpoint, struct error *err);
	const void *context;
};

/* Gives each pinned flow one choice, which points into @pins. Free @pins on failure too. */
int read_pins(struct pins *pins, struct flows *flows, const char *path,
	      const struct host_lookup *lookup, struct error *err);

struct up_text {
	char text[TOPO_MAX_HEIGHT * sizeof("1023:63:63,")];
};

/* A route as a pins file spells it. */
struct up_text up_format(const struct topo *topo, const struct route *route);

#endif
