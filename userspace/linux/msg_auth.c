// SPDX-License-Identifier: GPL-2.0-only
#include "linux/msg_auth.h"

#include <nettle/base16.h>
#include <nettle/memops.h>

#define MSG_AUTH_OPEN ",\"mac\":\""
#define MSG_AUTH_CLOSE "\"}"

void msg_auth_make(struct msg_auth *auth, const char *text, size_t len, char tail[MSG_AUTH_LENGTH])
{
	struct mac mac = key_mac(&auth->key, auth->replying ? "reply" : "request", &auth->bound,
				 sizeof(auth->bound), text, len);
	char *digits = mempcpy(tail, MSG_AUTH_OPEN, sizeof(MSG_AUTH_OPEN) - 1);

	base16_encode_update(digits, sizeof(mac.bytes), mac.bytes);
	memcpy(digits + 2 * sizeof(mac.bytes), MSG_AUTH_CLOSE, sizeof(MSG_AUTH_CLOSE) - 1);
	if (!auth->replying)
		auth->bound.request = mac;
	auth->replying = true;
}

bool msg_auth_check(struct msg_auth *auth, const char *text, size_t len)
{
	char tail[MSG_AUTH_LENGTH];

	if (len < MSG_AUTH_LENGTH)
		return false;
	len -= MSG_AUTH_LENGTH;
	msg_auth_make(auth, text, len, tail);
	return memeql_sec(tail, text + len, sizeof(tail));
}
