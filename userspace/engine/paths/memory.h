/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_PATHS_MEMORY_H
#define ROCEMP_ENGINE_PATHS_MEMORY_H

#include "engine/state/state.h"

struct remembered {
	struct addr peer;
	struct paths paths;
};

struct path_memory {
	struct device *device;
	VEC(struct remembered) peers; /* the latest last */
	size_t nr_paths;
	uint64_t generation; /* changes with the peers */
	struct timer save; /* armed while the file is out of date */
	struct timer unload; /* armed while the peers are loaded */
	bool limited; /* the latest sketch met a limit on replies */
	bool save_failed;
};

struct path_memory *memory_open(struct device *device);
void memory_close(struct path_memory *memory);
/* Gives NULL if there are none. */
const struct paths *memory_find(struct path_memory *memory, const struct addr *peer);
/* Finds the far end of the dead link of @paths, if it was ever traced. */
void memory_name_silent(struct path_memory *memory, struct paths *paths);
/*
 * Shares @paths in place of the peer's earlier ones. Those that show a fault are not kept, and the
 * earlier ones then stay only if they may name a dead link.
 */
void memory_note(struct path_memory *memory, const struct addr *peer, const struct paths *paths);

#endif
