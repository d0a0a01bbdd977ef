/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_BASE_KEY_H
#define ROCEMP_BASE_KEY_H

/*
 * The secret that a cluster's agents share. Documentation/reference/security.md says what it
 * covers.
 */

#include <stddef.h>

#include "base/addr.h"

#define KEY_MAC_SIZE 32

/* Zeroed, it is no key. */
struct key {
	bool present;
	uint8_t bytes[KEY_MAC_SIZE];
};

struct mac {
	uint8_t bytes[KEY_MAC_SIZE];
};

/* What a probe to one address, and the reply from it, must show. Both are 0 with no key. */
struct passes {
	uint64_t probe, reply;
};

struct key key_make(const void *secret, size_t len);
/* The HMAC-SHA-256 of @purpose with its final zero, then @head, then @body. */
struct mac key_mac(const struct key *key, const char *purpose, const void *head, size_t head_len,
		   const void *body, size_t body_len);
struct passes key_passes(const struct key *key, const struct addr *reflector);

#endif
