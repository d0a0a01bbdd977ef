// SPDX-License-Identifier: GPL-2.0-only
/*
 * Remembers the paths to the peers that a NIC has traced last, beyond their jobs and in the state
 * directory beyond the agent. A sketch takes them as hints, and sends each port to its top switch
 * again. Paths that are stale or another fabric's therefore only cost probes.
 */
#include "engine/paths/memory.h"

#include <ctype.h>

#include "formats/paths_record.h"
#include "model/sketch.h"

#define MEMORY_VERSION 1
#define MAX_PEERS 256
#define MAX_PATHS 16384
/* Traces that end close together are stored together. */
#define SAVE_DELAY (2 * USEC_PER_SEC)
/* The file is read again when it is next needed. */
#define UNLOAD_AFTER (600 * USEC_PER_SEC)

/* It is used as a pattern too, so it has none of the shell's special characters. */
static char *memory_file_name(const struct path_memory *memory)
{
	char *name = xasprintf("paths.%s.json", memory->device->nic.name);

	for (char *c = name; *c; c++)
		if (!isalnum((unsigned char)*c) && !strchr(".-", *c))
			*c = '_';
	return name;
}

static void memory_save(void *context)
{
	struct path_memory *memory = context;
	struct io *io = memory->device->io;
	struct error err;
	json_t *peers;
	char *name;
	int ret;

	/* A pod's name is never used again, so its file would stay for ever. */
	if (memory->device->nic.netns)
		return;
	name = memory_file_name(memory);
	peers = json_array();
	vec_for_each(entry, &memory->peers)
		json_array_append_new(peers, own_paths_pack(&entry->peer, &entry->paths));
	ret = io->ops->store_write(io, STORE_STATE, name,
				   json_pack("{si sb so}", "version", MEMORY_VERSION, "limited",
					     memory->limited, "peers", peers),
				   &err);
	if (ret && !memory->save_failed)
		io_log(io, "%s: the next agent will trace from the start: %s",
		       memory->device->nic.name, err.text);
	memory->save_failed = ret;
	free(name);
}

static struct remembered *memory_entry(const struct path_memory *memory, const struct addr *peer)
{
	vec_for_each(entry, &memory->peers)
		if (addr_equal(&entry->peer, peer))
			return entry;
	return NULL;
}

static void memory_remove(struct path_memory *memory, struct remembered *entry)
{
	memory->nr_paths -= entry->paths.n;
	paths_free(&entry->paths);
	memory->peers.n--;
	memmove(entry, entry + 1, (memory->peers.at + memory->peers.n - entry) * sizeof(*entry));
}

static bool paths_are_worth_keeping(const struct paths *paths)
{
	return paths->n && sketch_is_possible(paths->nr_hops) && !paths->ends && !paths->loose &&
	       !paths_are_partial(paths) && paths->dead <= 0;
}

/* Gives false if nothing has changed. */
static bool memory_replace(struct path_memory *memory, const struct addr *peer,
			   const struct paths *paths)
{
	struct remembered *entry = memory_entry(memory, peer);

	if (entry)
		memory_remove(memory, entry);
	if (!paths_are_worth_keeping(paths))
		return entry;
	while (memory->peers.n == MAX_PEERS || memory->nr_paths + paths->n > MAX_PATHS)
		memory_remove(memory, memory->peers.at);
	entry = vec_push(&memory->peers);
	entry->peer = *peer;
	paths_share(&entry->paths, paths);
	memory->nr_paths += paths->n;
	return true;
}

static int memory_take(void *context, json_t *value, int64_t written_at, struct error *err)
{
	json_t *peers = json_object_get(value, "peers"), *record;
	struct path_memory *memory = context;
	struct paths paths;
	struct addr peer;
	size_t i;

	if (json_integer_value(json_object_get(value, "version")) != MEMORY_VERSION)
		return error_set(err, "it is not of version %d", MEMORY_VERSION);
	memory->limited = json_is_true(json_object_get(value, "limited"));
	json_array_foreach(peers, i, record) {
		if (i == MAX_PEERS || !own_paths_unpack(record, &peer, &paths))
			return error_set(err, "it is damaged from peer %zu on", i + 1);
		memory_replace(memory, &peer, &paths);
		paths_free(&paths);
	}
	return 0;
}

static void memory_load(struct path_memory *memory)
{
	struct io *io = memory->device->io;
	char *name = memory_file_name(memory);
	struct error err;

	if (!memory->unload.due &&
	    io->ops->store_load(io, STORE_STATE, name, memory_take, memory, &err))
		io_log(io, "%s: %s", memory->device->nic.name, err.text);
	timer_arm(&memory->unload, UNLOAD_AFTER);
	free(name);
}

const struct paths *memory_find(struct path_memory *memory, const struct addr *peer)
{
	const struct remembered *entry;

	memory_load(memory);
	entry = memory_entry(memory, peer);
	return entry ? &entry->paths : NULL;
}

void memory_name_silent(struct path_memory *memory, struct paths *paths)
{
	memory_load(memory);
	for (size_t i = memory->peers.n; i-- && addr_is_none(&paths->silent.to);)
		paths_recall_silent(paths, &memory->peers.at[i].paths);
}

void memory_note(struct path_memory *memory, const struct addr *peer, const struct paths *paths)
{
	memory_load(memory);
	if (!addr_is_none(&paths->silent.to) || !memory_replace(memory, peer, paths))
		return;
	memory->generation++;
	timer_hasten(&memory->save, SAVE_DELAY);
}

static void memory_unload(void *context)
{
	struct path_memory *memory = context;

	if (memory->save.due)
		memory_save(memory);
	vec_for_each(entry, &memory->peers)
		paths_free(&entry->paths);
	vec_free(&memory->peers);
	memory->nr_paths = 0;
}

struct path_memory *memory_open(struct device *device)
{
	struct path_memory *memory = xcalloc(1, sizeof(*memory));

	memory->device = device;
	timer_init(&memory->save, device->io, memory_save, memory);
	timer_init(&memory->unload, device->io, memory_unload, memory);
	return memory;
}

void memory_close(struct path_memory *memory)
{
	if (!memory)
		return;
	memory_unload(memory);
	timer_free(&memory->save);
	timer_free(&memory->unload);
	free(memory);
}
