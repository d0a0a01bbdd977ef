// SPDX-License-Identifier: GPL-2.0-only
#include "formats/names.h"

#include <ctype.h>
#include <stdio.h>

#include "base/addr.h"

#define DIGITS "0123456789"

/* Names whose hashes collide take successive tries. */
struct name_key {
	uint32_t hash, try;
};

struct name_text {
	char text[READ_MAX_NAME + 1];
};

void names_free(struct names *names)
{
	vec_for_each(name, names)
		free(*name);
	vec_for_each(rails, &names->rails)
		free(*rails);
	vec_for_each(devices, &names->devices)
		free(*devices);
	vec_free(&names->devices);
	vec_free(&names->rails);
	vec_free(&names->lines);
	vec_free(names);
}

static bool name_is_number(const char *name)
{
	return !name[strspn(name, DIGITS)];
}

static struct name_text name_canonical(const char *name)
{
	struct name_text out;
	struct addr addr;
	size_t i;

	if (strchr(name, ':') && addr_parse(&addr, name)) {
		snprintf(out.text, sizeof(out.text), "%s", addr_str(&addr));
		return out;
	}
	if (name_is_number(name))
		name += strspn(name, "0");
	for (i = 0; name[i] && i < READ_MAX_NAME; i++)
		out.text[i] = (char)tolower((unsigned char)name[i]);
	out.text[i] = '\0';
	return out;
}

/* Leaves in @key the name's key, or the one that it would take. */
static uint32_t name_set_probe(const struct name_set *set, const char *name, struct name_key *key)
{
	struct name_text wanted = name_canonical(name);

	*key = (struct name_key){ .hash = hash_bytes(wanted.text, strlen(wanted.text), 0) };
	for (;; key->try++) {
		uint32_t id = intern_find(&set->index, key);

		if (id == INTERN_NONE || !strcmp(name, set->names.at[id]) ||
		    (!set->exact && !strcmp(wanted.text, name_canonical(set->names.at[id]).text)))
			return id;
	}
}

uint32_t name_set_find(const struct name_set *set, const char *name)
{
	struct name_key key;

	return name_set_probe(set, name, &key);
}

uint32_t name_set_add(struct name_set *set, const char *name)
{
	struct name_key key;
	uint32_t id = name_set_probe(set, name, &key);

	if (id != INTERN_NONE)
		return id;
	*vec_push(&set->names) = xstrdup(name);
	set->index.key_size = sizeof(key);
	return intern_add(&set->index, &key);
}

void name_set_free(struct name_set *set)
{
	names_free(&set->names);
	intern_free(&set->index);
}

int name_check(const char *name, struct error *err)
{
	struct addr addr;

	if (strlen(name) > READ_MAX_NAME)
		return error_set(err, "the name '%.32s...' is longer than %u characters", name,
				 READ_MAX_NAME);
	if (strchr(name, ':') || (strchr(name, '.') && !name[strspn(name, DIGITS ".")])) {
		if (!addr_parse(&addr, name))
			return error_set(err, "'%s' is not an IPv4 or IPv6 address", name);
		return 0;
	}
	if (!isalnum((unsigned char)*name))
		return error_set(err, "'%s' is not a name: start with an ASCII letter or digit",
				 name);
	for (const char *c = name; *c; c++)
		if (!isalnum((unsigned char)*c) && !strchr("-_.", *c))
			return error_set(err,
					 "'%s' is not a name: use ASCII letters, digits and - _ .",
					 name);
	return 0;
}

int name_check_alike(const char *name, const char *first, struct error *err)
{
	if (name_is_number(name) == name_is_number(first))
		return 0;
	return error_set(err,
			 "'%.64s' follows '%.64s': give every host a number, or none; "
			 "start a heading with #",
			 name, first);
}
