/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_BASE_TEXT_H
#define ROCEMP_BASE_TEXT_H

#include <jansson.h>

#include "base/addr.h"

/* A JSON string of any bytes. If they are not UTF-8, all but ASCII become '?'. */
json_t *text_json(const char *text);

void json_set_count(json_t *object, const char *name, uint64_t count);
json_t *addr_json(const struct addr *addr);
json_t *addrs_json(const struct addr *addrs, size_t n);
/* False unless @value is a string that holds an address. */
bool addr_from_json(struct addr *addr, const json_t *value);

#endif
