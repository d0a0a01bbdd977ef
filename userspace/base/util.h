/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_BASE_UTIL_H
#define ROCEMP_BASE_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>

#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))
#define DIV_ROUND_UP(n, d) (((n) + (d)-1) / (d))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define container_of(ptr, type, member) ((type *)((char *)(ptr)-offsetof(type, member)))

/*
 * Every input is bounded, so running out of memory is not the input's fault, and these end the
 * process. Traffic is unharmed: what is in force lives in the kernel.
 */
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xasprintf(const char *fmt, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
void xtsearch(const void *item, void **tree, int (*compare)(const void *, const void *));

/* A growing array, empty when zeroed. */
#define VEC(type)              \
	struct {               \
		type *at;      \
		size_t n, cap; \
	}

void *vec_grow(void *at, size_t n, size_t *cap, size_t size) __attribute__((returns_nonnull));

/* Appends a zeroed element and gives its address. Earlier addresses become invalid. */
#define vec_push(v) \
	((v)->at = vec_grow((v)->at, (v)->n, &(v)->cap, sizeof(*(v)->at)), &(v)->at[(v)->n++])
#define vec_for_each(p, v) for (typeof(*(v)->at) *p = (v)->at; p && p < (v)->at + (v)->n; p++)
#define vec_free(v) (free((v)->at), (v)->at = NULL, (v)->n = (v)->cap = 0)

/* SplitMix64: the same numbers on every host, as plans require. */
static inline uint64_t mix64(uint64_t x)
{
	x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
	x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
	return x ^ (x >> 31);
}

static inline uint64_t rng_next(uint64_t *state)
{
	return mix64(*state += 0x9e3779b97f4a7c15);
}

static inline uint32_t rng_below(uint64_t *state, uint32_t limit)
{
	return (rng_next(state) >> 32) * limit >> 32;
}

/* Not for secrets. */
uint64_t hash_bytes(const void *data, size_t len, uint64_t seed);

#endif
