/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_MSG_AUTH_H
#define ROCEMP_LINUX_MSG_AUTH_H

/*
 * Proves that the two lines of a connection come from holders of the key. The proof is the last
 * field of a line's JSON object, so an agent that has no key can still read the line, and refuse.
 */

#include "base/key.h"

/* What stands in place of the object's closing brace: ,"mac":"HEX"} */
#define MSG_AUTH_LENGTH (2 * KEY_MAC_SIZE + 10)

struct msg_auth {
	struct key key;
	bool replying; /* the request is done */
	struct {
		struct addr caller, callee;
		struct mac request; /* zero in the request itself */
	} bound;
};

/* Takes a line without its closing brace. The first line made or checked is the request. */
void msg_auth_make(struct msg_auth *auth, const char *text, size_t len, char tail[MSG_AUTH_LENGTH]);
/* Takes a whole line, without its newline. */
bool msg_auth_check(struct msg_auth *auth, const char *text, size_t len);

#endif
