/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_BASE_INTERN_H
#define ROCEMP_BASE_INTERN_H

#include <stddef.h>
#include <stdint.h>

#define INTERN_NONE UINT32_MAX

/* Numbers keys of one size from 0, in order of first sight. Keys must have no padding. */
struct intern {
	size_t key_size;
	uint32_t n;
	uint32_t nr_slots;
	uint32_t *slots; /* a key's number plus one, or 0 */
	char *keys;
};

#define INTERN_INIT(type) ((struct intern){ .key_size = sizeof(type) })

uint32_t intern_add(struct intern *table, const void *key);
uint32_t intern_find(const struct intern *table, const void *key);
void intern_free(struct intern *table);

static inline const void *intern_key(const struct intern *table, uint32_t id)
{
	return table->keys + id * table->key_size;
}

#endif
