// SPDX-License-Identifier: GPL-2.0-only
/*
 * Blanks separate the fields, or else commas or semicolons, as an inventory exports them. The
 * first line may be a heading, which must then put the address first and the port last.
 */
#include "formats/switch_names.h"

#include "formats/lines.h"

enum {
	FIELD_ADDRESS,
	FIELD_SWITCH,
	FIELD_PORT,
	NR_FIELDS
};

struct names_reader {
	struct switch_names *names;
	bool begun;
};

/* Gives false if there are too many. Those that are missing are empty. */
static bool line_split(char *text, const char *fields[NR_FIELDS])
{
	const char *mark = strpbrk(text, ",;");
	char separator[] = { mark ? *mark : '\0', '\0' };

	for (int i = 0; i < NR_FIELDS; i++) {
		if (!text)
			fields[i] = "";
		else
			fields[i] =
				text_unquote(mark ? strsep(&text, separator) : text_word(&text));
	}
	return !text || !text[strspn(text, LINES_BLANKS ",;")];
}

static bool fields_are_heading(const char *const fields[NR_FIELDS])
{
	static const char *const addresses[] = { "address",    "addr",	     "ip",
						 "ip address", "ip_address", NULL };
	static const char *const ports[] = { "port", "interface", "ifname", NULL };

	return text_is_among(fields[FIELD_ADDRESS], addresses) &&
	       !text_is_among(fields[FIELD_SWITCH], ports);
}

/* An inventory gives the length of the prefix too. */
static int address_read(struct addr *addr, const char *field, struct error *err)
{
	size_t len = strcspn(field, "/");
	const char *bits = field + len + !!field[len];
	char *text = xasprintf("%.*s", (int)len, field);
	bool sound =
		addr_parse(addr, text) && !addr_is_none(addr) && !bits[strspn(bits, "0123456789")];

	free(text);
	if (!sound)
		return error_set(err, "'%.64s' is no address; write ADDRESS SWITCH [PORT]", field);
	return 0;
}

static int name_check_text(const char *name, size_t limit, struct error *err)
{
	if (strlen(name) > limit)
		return error_set(err, "a name has %zu bytes; give at most %zu", strlen(name),
				 limit);
	if (*name == '#')
		return error_set(err, "a name is a spreadsheet's error value; fill it in");
	for (; *name; name++)
		if (*name < ' ' || *name > '~')
			return error_set(err, "a name has byte 0x%02x; use printable ASCII",
					 (unsigned char)*name);
	return 0;
}

static int names_add(struct switch_names *names, const struct link_key *key, const char *node,
		     const char *port, struct error *err)
{
	const char *known = name_table_get(&names->switches, key);

	if (known && (strcmp(known, node) != 0 ||
		      strcmp(name_table_get(&names->ports, key) ?: "", port) != 0))
		return error_set(err,
				 "%s is an address of '%.64s' already; list it once, and leave out "
				 "one that several switches or ports share",
				 addr_str(&key->to), known);
	if (names->switches.names.n == SWITCH_NAMES_MAX)
		return error_set(err, "the file has over %u addresses", SWITCH_NAMES_MAX);
	name_table_set(&names->switches, key, node);
	if (*port)
		name_table_set(&names->ports, key, port);
	return 0;
}

static int names_take_line(void *context, const struct line *line, struct error *err)
{
	struct names_reader *reader = context;
	bool first = !reader->begun;
	const char *fields[NR_FIELDS];
	struct link_key key = {};
	bool fits = line_split(line->text, fields);

	reader->begun = true;
	if (first && fields_are_heading(fields))
		return 0;
	if (address_read(&key.to, fields[FIELD_ADDRESS], err))
		return -1;
	if (!fits || !*fields[FIELD_SWITCH])
		return error_set(err,
				 "write ADDRESS SWITCH [PORT], and quote a name that has blanks");
	if (name_check_text(fields[FIELD_SWITCH], SWITCH_NAME_MAX, err) ||
	    name_check_text(fields[FIELD_PORT], PORT_NAME_MAX, err))
		return -1;
	return names_add(reader->names, &key, fields[FIELD_SWITCH], fields[FIELD_PORT], err);
}

int read_switch_names(struct switch_names *names, const char *path, struct error *err)
{
	*names = (struct switch_names){};
	if (!lines_read(path, names_take_line, &(struct names_reader){ .names = names }, err))
		return 0;
	switch_names_free(names);
	return -1;
}
