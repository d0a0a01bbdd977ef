/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_BASE_NUMBER_H
#define ROCEMP_BASE_NUMBER_H

#include <stdint.h>

#include "base/error.h"

/* Parses all of @text as a decimal or 0x number from @min to @max. @what names it in the error. */
int number_parse(uint64_t *value, const char *text, uint64_t min, uint64_t max, const char *what,
		 struct error *err);

#endif
