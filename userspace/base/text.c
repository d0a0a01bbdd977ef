// SPDX-License-Identifier: GPL-2.0-only
#include "base/text.h"

#include "base/util.h"

json_t *text_json(const char *text)
{
	json_t *value = json_string(text);
	char *copy;

	if (value)
		return value;
	copy = xstrdup(text);
	for (char *c = copy; *c; c++)
		if (*c & 0x80)
			*c = '?';
	value = json_string(copy);
	free(copy);
	return value;
}

void json_set_count(json_t *object, const char *name, uint64_t count)
{
	json_object_set_new(object, name, json_integer((json_int_t)count));
}

json_t *addr_json(const struct addr *addr)
{
	return json_string(addr_str(addr));
}

json_t *addrs_json(const struct addr *addrs, size_t n)
{
	json_t *list = json_array();

	for (size_t i = 0; i < n; i++)
		json_array_append_new(list, addr_json(&addrs[i]));
	return list;
}

bool addr_from_json(struct addr *addr, const json_t *value)
{
	return json_is_string(value) && addr_parse(addr, json_string_value(value));
}
