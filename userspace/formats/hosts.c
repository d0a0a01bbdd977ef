// SPDX-License-Identifier: GPL-2.0-only
#include "formats/hosts.h"

#include <string.h>

#include "formats/hostlist.h"
#include "formats/lines.h"
#include "lib/addr.h"
#include "lib/number.h"

#define NO_RAIL "-"

/* One line: HOSTLIST[:N] [KEY=VALUE]... */
struct entry {
	char *list, *rails;
	uint64_t slots, max_slots; /* 0 if not given */
};

static int slots_parse(uint64_t *slots, const char *text, struct error *err)
{
	if (*slots)
		return error_set(err, "the number of slots is given twice; keep one");
	return number_parse(slots, text, 1, READ_MAX_HOSTS, "the number of slots", err);
}

/* The other keys of Open MPI and MPICH say how to log in or bind, and do not move a rank. */
static int entry_take_key(struct entry *entry, const char *key, char *value, struct error *err)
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
	if (!strcasecmp(key, "rails")) {
		if (entry->rails)
			return error_set(err, "the rails are given twice; keep one list");
		entry->rails = text_unquote(value);
		return 0;
	}
	if (text_is_among(key, others))
		return 0;
	return error_set(err,
			 "unknown key '%.64s'; a host may be followed by slots=N and rails=NIC,NIC",
			 key);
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

/* Appends a checked NIC to @list, which is NULL before the first. A '*' stands for the host. */
static int rails_append(char **list, const char *nic, const char *host, struct error *err)
{
	const char *star = strchrnul(nic, '*');
	char *old = *list, *name = xasprintf("%.*s%s%s", (int)(star - nic), nic, *star ? host : "",
					     star + !!*star);
	int ret = strcmp(name, NO_RAIL) ? name_check(name, err) : 0;

	*list = xasprintf("%s%s%s", old ?: "", old ? "," : "", name);
	free(old);
	free(name);
	return ret;
}

static int rails_parse(char **list, const char *text, const char *host, struct error *err)
{
	char *copy = xstrdup(text), *rest = copy;
	int ret = 0;

	for (unsigned int n = 0; rest && !ret; n++) {
		const char *nic = text_trim(strsep(&rest, ","));

		if (n == TOPO_MAX_RAILS)
			ret = error_set(err, "a host has at most %d rails", TOPO_MAX_RAILS);
		else if (!*nic)
			ret = error_set(err, "rail %u is empty; write " NO_RAIL " for none", n);
		else
			ret = rails_append(list, nic, host, err);
	}
	free(copy);
	if (!ret && !text[strspn(text, NO_RAIL "," LINES_BLANKS)])
		return error_set(err, "the host has no rail; name one, or leave the host out");
	return ret;
}

static int hosts_append(struct names *hosts, const struct names *names, const struct entry *entry,
			unsigned int line, struct error *err)
{
	uint64_t slots = entry->slots;

	if (entry->rails && names->n > 1 && !strchr(entry->rails, '*'))
		return error_set(err,
				 "%zu hosts would share these rails; write * for a host's name",
				 names->n);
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
			*vec_push(&hosts->rails) = NULL;
			if (entry->rails &&
			    rails_parse(&hosts->rails.at[hosts->n - 1], entry->rails, *name, err))
				return -1;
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
	ret = ret ?: hosts_append(hosts, &names, &entry, line->number, err);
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

uint32_t hosts_list_nics(struct names *nics, const struct names *hosts)
{
	uint32_t nr_rails = 1;

	*nics = (struct names){};
	vec_for_each(list, &hosts->rails) {
		uint32_t n = 1;

		for (const char *c = *list; c && *c; c++)
			n += *c == ',';
		nr_rails = MAX(nr_rails, n);
	}
	for (size_t rank = 0; rank < hosts->n; rank++) {
		char *copy = xstrdup(names_rails(hosts, rank)), *rest = copy;

		for (uint32_t rail = 0; rail < nr_rails; rail++) {
			const char *nic = strsep(&rest, ",") ?: NO_RAIL;

			*vec_push(nics) = strcmp(nic, NO_RAIL) ? xstrdup(nic) : NULL;
			*vec_push(&nics->lines) = hosts->lines.at[rank];
		}
		free(copy);
	}
	return nr_rails;
}
