// SPDX-License-Identifier: GPL-2.0-only
#include "base/size.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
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

/* Some countries write a thousand as 1.000, and C reads 0x10 and 1.0p3 as numbers too. */
static bool number_is_plain(const char *text, const char *end)
{
	const char *point = memchr(text, '.', end - text);

	return isdigit((unsigned char)*text) && text + strspn(text, "0123456789.eE+-") == end &&
	       !(point && end == point + 4 && !strpbrk(point, "eE") && *text != '0');
}

int size_parse(uint64_t *bytes, const char *text, uint64_t min, struct error *err)
{
	char *end;
	double count = strtod(text, &end), unit = (double)unit_parse(end), size = count * unit;

	/* A fraction of a large unit is rounded; half a byte is a mistake. */
	if (!number_is_plain(text, end) || !unit || size > SIZE_MAX_BYTES || size < (double)min ||
	    (unit == 1 && size != floor(size)) || (size && size < 1))
		return error_set(err,
				 "the size '%.64s' is not a whole number of bytes from %" PRIu64
				 " to %lluT, such as 4096 or 64M",
				 text, min, SIZE_MAX_BYTES >> 40);
	*bytes = llround(size);
	return 0;
}
