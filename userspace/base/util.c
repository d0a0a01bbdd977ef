// SPDX-License-Identifier: GPL-2.0-only
#include "base/util.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *must(void *memory)
{
	if (!memory) {
		fputs("rocemp: out of memory\n", stderr);
		abort();
	}
	return memory;
}

void *xcalloc(size_t count, size_t size)
{
	return must(calloc(count ?: 1, size));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
	return must(reallocarray(old, count ?: 1, size));
}

char *xstrdup(const char *text)
{
	return must(strdup(text));
}

char *xasprintf(const char *fmt, ...)
{
	va_list args;
	char *text;

	va_start(args, fmt);
	if (vasprintf(&text, fmt, args) < 0)
		text = NULL;
	va_end(args);
	return must(text);
}

void xtsearch(const void *item, void **tree, int (*compare)(const void *, const void *))
{
	must(tsearch(item, tree, compare));
}

void *vec_grow(void *at, size_t n, size_t *cap, size_t size)
{
	if (!at || n == *cap) {
		*cap = MAX(2 * *cap, 4);
		at = xreallocarray(at, *cap, size);
	}
	memset((char *)at + n * size, 0, size);
	return at;
}

uint64_t hash_bytes(const void *data, size_t len, uint64_t seed)
{
	const uint8_t *bytes = data;
	uint64_t hash = seed ^ 0xcbf29ce484222325;

	for (size_t i = 0; i < len; i++)
		hash = (hash ^ bytes[i]) * 0x100000001b3;
	return mix64(hash);
}
