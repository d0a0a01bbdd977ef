// SPDX-License-Identifier: GPL-2.0-only
#include "selftests/fuzz/text.h"

#include <string.h>

#include "base/util.h"

struct text text_cut(struct text *text, char end)
{
	const char *found = memchr(text->at, end, text->len);
	struct text part = { text->at, found ? (size_t)(found - text->at) : text->len };

	text->at += part.len + !!found;
	text->len -= part.len + !!found;
	return part;
}

bool text_is(struct text text, const char *word)
{
	return text.len == strlen(word) && !memcmp(text.at, word, text.len);
}

char *text_copy(struct text text)
{
	return memcpy(xcalloc(text.len + 1, 1), text.at, text.len);
}

size_t text_damage(struct text mask, void *data, size_t len, size_t room)
{
	bool ends = mask.len && mask.at[mask.len - 1] == '|';
	size_t n = MIN(mask.len - ends, room);

	for (size_t i = 0; i < n; i++)
		((char *)data)[i] ^= mask.at[i] ^ '.';
	return ends ? n : MAX(len, n);
}
