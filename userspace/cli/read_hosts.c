// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>

#include "cli/read.h"
#include "cli/read_hostlist.h"
#include "cli/read_lines.h"
#include "cli/read_names.h"
#include "lib/addr.h"
#include "lib/number.h"

/* One line: HOSTLIST[:N] [KEY=VALUE]... */
struct entry {
	char *list;
	uint64_t slots, max_slots; /* 0 if not given */
};

static int slots_parse(uint64_t *slots, const char *text, struct error *err)
{
	if (*slots)
		return error_set(err, "the number of slots is given twice; keep one");
	return number_parse(slots, text, 1, READ_MAX_HOSTS, "the number of slots", err);
}

/* The other keys of Open MPI and MPICH say how to log in or bind, and do not move a rank. */
static int entry_take_key(struct entry *entry, const char *key, const char *value,
			  struct error *err)
{
	static const char *const slots[] = { "slots", "cpu", "count", NULL };
	static const char *const limits[] = { "max_slots", "max-slots", "slots_max", "slots-max",
					      NULL };
	static const char *const others[] = { "username", "user-name", "user_name", "user",
					      "port",	  "binding",   "boards",    "sockets",
					      "cores",	  "ifhn",      NULL };

	if (text_is_among(key, slots))
		return slots_parse(&entry->slots, value, err);
	if (text_is_among(key, limits))
		return slots_parse(&entry->max_slots, value, err);
	if (text_is_among(key, others))
		return 0;
	return error_set(err, "unknown key '%.64s'; a host may be followed by slots=N", key);
}

/* Whatever parses as an IPv6 address is one, so a count after an address needs brackets. */
static int entry_take_count(struct entry *entry, struct error *err)
{
	char *list = entry->list, *end = strchr(list, ']'), *colon = strchr(list, ':');
	struct addr addr;

	if (*list == '[' && end && colon && colon < end && (!end[1] || end[1] == ':')) {
		*end = '\0';
		entry->list++;
		if (!addr_parse(&addr, entry->list))
			return error_set(err, "'%.64s' is not an IPv6 address", entry->list);
		return end[1] ? slots_parse(&entry->slots, end + 2, err) : 0;
	}
	if (!colon || strchr(colon + 1, ':'))
		return 0;
	*colon = '\0';
	return slots_parse(&entry->slots, colon + 1, err);
}

static int entry_parse(struct entry *entry, char *text, struct error *err)
{
	char *key, *value, *user;

	entry->list = text_unquote(text_word(&text));
	user = strchr(entry->list, '@');
	if (user)
		entry->list = user + 1;
	if (entry_take_count(entry, err))
		return -1;
	while (*text) {
		if (!text_pair(&text, &key, &value))
			return error_set(err,
					 "unexpected '%.64s'; write one host a line, a count as "
					 "slots=N, and a heading after #",
					 text);
		if (entry_take_key(entry, key, value, err))
			return -1;
	}
	entry->slots = entry->slots ?: entry->max_slots ?: 1;
	return 0;
}

static int hosts_append(struct names *hosts, const struct names *names, uint64_t slots,
			unsigned int line, struct error *err)
{
	if (!names->n)
		return error_set(err, "the line names no host");
	if (hosts->n + names->n * slots > READ_MAX_HOSTS)
		return error_set(err, "this line brings the ranks to %zu; the limit is %u",
				 (size_t)(hosts->n + names->n * slots), READ_MAX_HOSTS);
	vec_for_each(name, names) {
		if (hosts->n && name_check_alike(*name, hosts->at[0], err))
			return -1;
		for (uint64_t i = 0; i < slots; i++) {
			*vec_push(hosts) = xstrdup(*name);
			*vec_push(&hosts->lines) = line;
		}
	}
	return 0;
}

static int hosts_take_line(void *hosts, const struct line *line, struct error *err)
{
	struct entry entry = {};
	struct names names = {};
	int ret = entry_parse(&entry, line->text, err);

	ret = ret ?: hostlist_expand(&names, entry.list, err);
	ret = ret ?: hosts_append(hosts, &names, entry.slots, line->number, err);
	names_free(&names);
	return ret;
}

int read_hosts(struct names *hosts, const char *path, struct error *err)
{
	*hosts = (struct names){};
	if (lines_read(path, hosts_take_line, hosts, err)) {
		names_free(hosts);
		return -1;
	}
	if (!hosts->n)
		return error_set(err, "%s names no host; write one a line, in rank order", path);
	return 0;
}
