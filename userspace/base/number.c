// SPDX-License-Identifier: GPL-2.0-only
#include "base/number.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

int number_parse(uint64_t *value, const char *text, uint64_t min, uint64_t max, const char *what,
		 struct error *err)
{
	char *end;

	errno = 0;
	*value = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	if (!isdigit((unsigned char)*text) || *end || errno || *value < min || *value > max)
		return error_set(err,
				 "%s '%.64s' is not a whole number from %" PRIu64 " to %" PRIu64,
				 what, text, min, max);
	return 0;
}
