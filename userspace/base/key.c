// SPDX-License-Identifier: GPL-2.0-only
#include "base/key.h"

#include <endian.h>
#include <nettle/hmac.h>

struct key key_make(const void *secret, size_t len)
{
	struct key key = { .present = true };
	struct sha256_ctx hash;

	sha256_init(&hash);
	sha256_update(&hash, len, secret);
	sha256_digest(&hash, sizeof(key.bytes), key.bytes);
	return key;
}

struct mac key_mac(const struct key *key, const char *purpose, const void *head, size_t head_len,
		   const void *body, size_t body_len)
{
	struct hmac_sha256_ctx hmac;
	struct mac mac;

	hmac_sha256_set_key(&hmac, sizeof(key->bytes), key->bytes);
	hmac_sha256_update(&hmac, strlen(purpose) + 1, (const uint8_t *)purpose);
	hmac_sha256_update(&hmac, head_len, head);
	hmac_sha256_update(&hmac, body_len, body);
	hmac_sha256_digest(&hmac, sizeof(mac.bytes), mac.bytes);
	return mac;
}

struct passes key_passes(const struct key *key, const struct addr *reflector)
{
	uint64_t words[2];
	struct mac mac;

	if (!key->present)
		return (struct passes){};
	mac = key_mac(key, "probe", reflector, sizeof(*reflector), "", 0);
	memcpy(words, mac.bytes, sizeof(words));
	return (struct passes){ be64toh(words[0]), be64toh(words[1]) };
}
