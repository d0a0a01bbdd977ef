/* SPDX-License-Identifier: GPL-2.0-only */
/* Hops and links as tables, logs and events name them. */
#ifndef ROCEMP_ENGINE_STATE_NAMING_H
#define ROCEMP_ENGINE_STATE_NAMING_H

#include "engine/state/state.h"

struct link_text {
	char text[2 * sizeof(struct hop_text)];
};

/* With no @device, it takes the port's name from the first device that has one. */
struct hop_name engine_hop_name(const struct engine *engine, const struct device *device,
				const struct link_key *key);
/* "SWITCH:PORT" for each hop of one of the device's paths. */
json_t *device_hop_names(const struct device *device, const struct paths *paths, uint32_t path);

/* What follows "the link to": its far end, and the switch before that if it has a name. */
struct link_text link_format(const struct device *device, const struct link_health *link);
/* Valid until the end of the calling expression. */
#define link_str(device, link) (link_format(device, link).text)
/* A clause that says which link loses the dead share of @paths; empty if that is not known. */
struct error silent_link_format(const struct device *device, const struct paths *paths);
/* Names the worst link of one of the peer's paths, or gives null if none is bad. */
json_t *path_bad_link(const struct peer *peer, int path);

#endif
