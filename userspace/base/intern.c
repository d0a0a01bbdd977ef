// SPDX-License-Identifier: GPL-2.0-only
#include "base/intern.h"

#include <string.h>

#include "base/util.h"

/* A word at a time. Unlike hash_bytes(), it need not be the same on every host. */
static uint32_t intern_hash(const char *key, size_t size)
{
	uint64_t hash = 0;
	uint32_t word;

	for (; size >= sizeof(word); size -= sizeof(word), key += sizeof(word)) {
		memcpy(&word, key, sizeof(word));
		hash = ((hash << 23 | hash >> 41) ^ word) * 0x9e3779b97f4a7c15;
	}
	return hash_bytes(key, size, hash);
}

static uint32_t *intern_slot(const struct intern *table, const void *key)
{
	uint32_t i = intern_hash(key, table->key_size);

	for (;; i++) {
		uint32_t *slot = &table->slots[i & (table->nr_slots - 1)];

		if (!*slot || !memcmp(intern_key(table, *slot - 1), key, table->key_size))
			return slot;
	}
}

static void intern_grow(struct intern *table)
{
	table->nr_slots = MAX(2 * table->nr_slots, 16);
	table->keys = xreallocarray(table->keys, table->nr_slots / 2, table->key_size);
	free(table->slots);
	table->slots = xcalloc(table->nr_slots, sizeof(*table->slots));
	for (uint32_t id = 0; id < table->n; id++)
		*intern_slot(table, intern_key(table, id)) = id + 1;
}

uint32_t intern_add(struct intern *table, const void *key)
{
	uint32_t *slot;

	if (table->n == table->nr_slots / 2)
		intern_grow(table);
	slot = intern_slot(table, key);
	if (!*slot) {
		memcpy(table->keys + table->n * table->key_size, key, table->key_size);
		*slot = ++table->n;
	}
	return *slot - 1;
}

uint32_t intern_find(const struct intern *table, const void *key)
{
	return table->n ? *intern_slot(table, key) - 1 : INTERN_NONE;
}

void intern_free(struct intern *table)
{
	free(table->slots);
	free(table->keys);
	*table = (struct intern){ .key_size = table->key_size };
}
