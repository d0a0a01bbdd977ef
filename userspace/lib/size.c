// SPDX-License-Identifier: GPL-2.0-only
#include "lib/size.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Gives 0 for what is no unit. */
static uint64_t unit_parse(const char *text)
{
	static const char prefixes[] = "KMGT";
	const char *prefix = strchr(prefixes, toupper((unsigned char)*text));
	uint64_t base = 1024, unit = 1;

	if (!*text || !strcmp(text, "B"))
		return 1;
	if (!prefix)
		return 0;
	if (!strcasecmp(text + 1, "B"))
		base = 1000;
	else if (text[1] && strcasecmp(text + 1, "iB") != 0)
		return 0;
	for (const char *c = prefixes; c <= prefix; c++)
		unit *= base;
	return unit;
}

int size_parse(uint64_t *bytes, const char *text, uint64_t min, struct error *err)
{
	char *end;
	uint64_t count = strtoull(text, &end, 10), unit = unit_parse(end);

	if (!isdigit((unsigned char)*text) || !unit || count > SIZE_MAX_BYTES / unit ||
	    count * unit < min)
		return error_set(err,
				 "the size '%.64s' is not a whole number of bytes from %" PRIu64
				 " to %lluT, such as 4096 or 64M",
				 text, min, SIZE_MAX_BYTES >> 40);
	*bytes = count * unit;
	return 0;
}
