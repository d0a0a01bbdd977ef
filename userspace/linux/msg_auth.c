// SPDX-License-Identifier: GPL-2.0-only
#include "linux/msg_auth.h"

#include <nettle/base16.h>
#include <nettle/memops.h>

#define SEAL_OPEN ",\"mac\":\""
#define SEAL_CLOSE "\"}"

void seal_make(struct seal *seal, const char *text, size_t len, char tail[SEAL_LENGTH])
{
	struct mac mac = key_mac(&seal->key, seal->replying ? "reply" : "request", &seal->bound,
				 sizeof(seal->bound), text, len);
	char *digits = mempcpy(tail, SEAL_OPEN, sizeof(SEAL_OPEN) - 1);

	base16_encode_update(digits, sizeof(mac.bytes), mac.bytes);
	memcpy(digits + 2 * sizeof(mac.bytes), SEAL_CLOSE, sizeof(SEAL_CLOSE) - 1);
	if (!seal->replying)
		seal->bound.request = mac;
	seal->replying = true;
}

bool seal_check(struct seal *seal, const char *text, size_t len)
{
	char tail[SEAL_LENGTH];

	if (len < SEAL_LENGTH)
		return false;
	len -= SEAL_LENGTH;
	seal_make(seal, text, len, tail);
	return memeql_sec(tail, text + len, sizeof(tail));
}
