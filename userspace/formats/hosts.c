// SPDX-License-Identifier: GPL-2.0-only
#include "formats/hosts.h"

#include <stdio.h>
#include <string.h>

#include "formats/hostlist.h"
#include "formats/lines.h"
#include "base/addr.h"
#include "base/number.h"

#define NO_RAIL "-"

/* One line: HOSTLIST[:N][,HOSTLIST[:N]]... [KEY=VALUE]... */
struct entry {
	char *list, *rails, *devices;
	uint64_t slots, max_slots; /* 0 if not given */
};

struct hosts_reader {
	struct names *hosts;
	uint32_t max_nics;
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
	if (!strcasecmp(key, "devices")) {
		if (entry->devices)
			return error_set(err, "the devices are given twice; keep one list");
		entry->devices = text_unquote(value);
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

/* Cuts off what stands before the first comma outside brackets. */
static char *list_next_item(char **list)
{
	char *item = *list, *end = item;

	while (*(end += strcspn(end, "[,")) == '[')
		end = strchrnul(end, ']');
	*list = *end ? end + 1 : NULL;
	*end = '\0';
	return text_trim(item);
}

static int entry_parse(struct entry *entry, char *text, struct error *err)
{
	char *key, *value;

	entry->list = text_unquote(text_word(&text));
	while (*text) {
		if (!text_pair(&text, &key, &value))
			return error_set(err,
					 "unexpected '%.64s'; write one host a line, a count as "
					 "slots=N, and a heading after #",
					 text);
		if (entry_take_key(entry, key, value, err))
			return -1;
	}
	return 0;
}

static size_t rails_count(const char *list)
{
	size_t n = 1;

	for (; list && *list; list++)
		n += *list == ',';
	return n;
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

static int hosts_add(struct names *hosts, const char *name, const struct entry *entry,
		     unsigned int line, struct error *err)
{
	char *rails = NULL;
	int ret = name_check(name, err);

	if (!ret && hosts->n)
		ret = name_check_alike(name, hosts->at[0], err);
	if (!ret && entry->rails)
		ret = rails_parse(&rails, entry->rails, name, err);
	for (uint64_t i = 0; !ret && i < entry->slots; i++) {
		*vec_push(hosts) = xstrdup(name);
		*vec_push(&hosts->lines) = line;
		*vec_push(&hosts->rails) = rails ? xstrdup(rails) : NULL;
		*vec_push(&hosts->devices) = entry->devices && !i ? xstrdup(entry->devices) : NULL;
	}
	free(rails);
	return ret;
}

/* Takes [USER@]HOSTLIST[:N], and appends the names to those of its line. */
static int hosts_take_item(const struct hosts_reader *reader, struct entry item,
			   struct names *names, unsigned int line, struct error *err)
{
	size_t first = names->n, nr_ranks;
	char *user = strchr(item.list, '@');

	if (user)
		item.list = user + 1;
	if (entry_take_count(&item, err) ||
	    hostlist_expand(names, item.list,
			    reader->max_nics / MIN(rails_count(item.rails), TOPO_MAX_RAILS), err))
		return -1;
	if (names->n == first)
		return error_set(err, "the line names no host before a count or after a user");
	if (item.rails && names->n > 1 && !strchr(item.rails, '*'))
		return error_set(
			err, "several hosts would share these rails; write * for a host's name");
	item.slots = item.slots ?: item.max_slots ?: 1;
	nr_ranks = reader->hosts->n + (names->n - first) * item.slots;
	if (nr_ranks > READ_MAX_HOSTS)
		return error_set(err, "this line brings the ranks to %zu; the limit is %u",
				 nr_ranks, READ_MAX_HOSTS);
	for (size_t i = first; i < names->n; i++)
		if (hosts_add(reader->hosts, names->at[i], &item, line, err))
			return -1;
	return 0;
}

static int hosts_take_line(void *reader, const struct line *line, struct error *err)
{
	struct entry entry = {};
	struct names names = {};
	int ret = entry_parse(&entry, line->text, err);

	if (!ret && entry.devices && rails_count(entry.devices) != rails_count(entry.rails))
		ret = error_set(err,
				"devices= has %zu names and rails= has %zu; give one for each rail",
				rails_count(entry.devices), rails_count(entry.rails));
	for (char *rest = entry.list; rest && !ret;) {
		entry.list = list_next_item(&rest);
		if (*entry.list)
			ret = hosts_take_item(reader, entry, &names, line->number, err);
	}
	if (!ret && !names.n)
		ret = error_set(err, "the line names no host");
	names_free(&names);
	return ret;
}

/* pdsh reads "#include FILE" as a directive, and skipping it would lose hosts. */
static int hosts_take_raw_line(void *reader, const struct line *line, struct error *err)
{
	int end = 0;

	if (sscanf(line->text, " #include%*[ \t]%*s %n", &end) != EOF && end &&
	    (!line->text[end] || line->text[end] == '#'))
		return error_set(err, "#include is not followed; join the files with cat");
	return line_take_clean(reader, line, hosts_take_line, err);
}

int read_hosts_within(struct names *hosts, const char *path, uint32_t max_nics, struct error *err)
{
	struct hosts_reader reader = { hosts, max_nics };

	*hosts = (struct names){};
	if (lines_read_raw(path, hosts_take_raw_line, &reader, err)) {
		names_free(hosts);
		return -1;
	}
	if (!hosts->n)
		return error_set(err, "%s names no host; write one a line, in rank order", path);
	return 0;
}

int read_hosts(struct names *hosts, const char *path, struct error *err)
{
	return read_hosts_within(hosts, path, READ_MAX_HOSTS, err);
}

static void nics_add_rank(struct host_nics *nics, uint32_t *row, const char *list,
			  unsigned int line)
{
	char *copy = xstrdup(list), *rest = copy;

	for (uint32_t rail = 0; rail < nics->rails.nr_rails; rail++) {
		const char *nic = strsep(&rest, ",") ?: NO_RAIL;

		row[rail] = strcmp(nic, NO_RAIL) ? name_set_add(&nics->set, nic) : RAIL_NONE;
		if (row[rail] == nics->set.names.lines.n)
			*vec_push(&nics->set.names.lines) = line;
	}
	free(copy);
}

int hosts_index_nics(struct host_nics *nics, const struct names *hosts, uint32_t max_nics,
		     struct error *err)
{
	size_t nr_rails = 1;

	vec_for_each(list, &hosts->rails)
		nr_rails = MAX(nr_rails, rails_count(*list));
	*nics = (struct host_nics){
		.rails = { nr_rails, xcalloc(hosts->n * nr_rails, sizeof(*nics->rails.nics)) },
	};
	for (size_t rank = 0; rank < hosts->n; rank++) {
		uint32_t *row = &nics->rails.nics[rank * nr_rails];

		if (rank && !strcmp(names_rails(hosts, rank), names_rails(hosts, rank - 1)))
			memcpy(row, row - nr_rails, nr_rails * sizeof(*row));
		else
			nics_add_rank(nics, row, names_rails(hosts, rank), hosts->lines.at[rank]);
		if (nics->set.names.n > max_nics)
			return error_set(err, "there are over %u hosts or NICs; split the job",
					 max_nics);
	}
	return 0;
}

void host_nics_free(struct host_nics *nics)
{
	name_set_free(&nics->set);
	free(nics->rails.nics);
}
