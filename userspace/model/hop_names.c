// SPDX-License-Identifier: GPL-2.0-only
#include "model/hop_names.h"

#include <ctype.h>
#include <stdio.h>

/* How the vendors' names of interfaces begin. A number follows. */
static const char *const port_stems[] = {
	"swp",	"eth",	"ethernet", "et",	 "xe",		"ge",	       "hu",
	"fo",	"fh",	"te",	    "ae",	 "po",		"lo",	       "loopback",
	"bond", "vlan", "irb",	    "fortygige", "hundredgige", "portchannel", "port",
};

struct link_key_text link_key_format(const struct link_key *key)
{
	bool lone = addr_is_none(&key->from);
	struct addr_text from = lone ? (struct addr_text){} : addr_format(&key->from);
	struct link_key_text out;

	snprintf(out.text, sizeof(out.text), "%s%s%s", from.text, lone ? "" : " ",
		 addr_str(&key->to));
	return out;
}

bool link_key_parse(struct link_key *key, const char *text)
{
	const char *blank = strchr(text, ' ');
	char *from = blank ? xasprintf("%.*s", (int)(blank - text), text) : NULL;
	bool sound;

	*key = (struct link_key){};
	sound = (!from || addr_parse(&key->from, from)) &&
		addr_parse(&key->to, from ? blank + 1 : text);
	free(from);
	return sound;
}

void name_table_set(struct name_table *table, const struct link_key *key, const char *name)
{
	char *copy = xstrdup(name);
	uint32_t id;

	for (char *c = copy; *c; c++)
		if (*c < ' ' || *c > '~')
			*c = '?';
	table->keys.key_size = sizeof(*key);
	id = intern_add(&table->keys, key);
	if (id == table->names.n)
		*vec_push(&table->names) = NULL;
	free(table->names.at[id]);
	table->names.at[id] = copy;
}

const char *name_table_get(const struct name_table *table, const struct link_key *key)
{
	uint32_t id = table ? intern_find(&table->keys, key) : INTERN_NONE;

	return id == INTERN_NONE ? NULL : table->names.at[id];
}

void name_table_free(struct name_table *table)
{
	vec_for_each(name, &table->names)
		free(*name);
	vec_free(&table->names);
	intern_free(&table->keys);
}

void switch_names_free(struct switch_names *names)
{
	name_table_free(&names->switches);
	name_table_free(&names->ports);
}

static bool label_is_port(const char *label)
{
	for (size_t i = 0; i < ARRAY_SIZE(port_stems); i++) {
		size_t len = strlen(port_stems[i]);

		if (!strncasecmp(label, port_stems[i], len) &&
		    isdigit((unsigned char)label[len + (label[len] == '-')]))
			return true;
	}
	return false;
}

/* By custom, the record of a router's interface is PORT.SWITCH.DOMAIN. */
static void hop_take_dns(struct hop_name *name, const char *record)
{
	const char *dot = strchr(record, '.');

	if (dot && dot[1] && label_is_port(record)) {
		snprintf(name->port, sizeof(name->port), "%.*s", (int)(dot - record), record);
		record = dot + 1;
	}
	snprintf(name->node, sizeof(name->node), "%s", record);
}

struct hop_name hop_name(const struct name_sources *sources, const struct link_key *key)
{
	const struct link_key end = { .to = key->to }, link = { key->from, .to = key->to };
	const struct switch_names *file = sources->file;
	const char *node = file ? name_table_get(&file->switches, &end) : NULL;
	const char *port = file ? name_table_get(&file->ports, &end) : NULL;
	const char *record = name_table_get(sources->dns, &end) ?: "";
	struct hop_name name = { .named = node || *record };

	if (!node && *record)
		hop_take_dns(&name, record);
	else
		snprintf(name.node, sizeof(name.node), "%s", node ?: addr_str(&key->to));
	port = port ?: name_table_get(sources->ports, &link);
	if (port)
		snprintf(name.port, sizeof(name.port), "%s", port);
	return name;
}

struct hop_text hop_format(const struct hop_name *name)
{
	struct hop_text out;

	snprintf(out.text, sizeof(out.text), "%s%s%s", name->node, *name->port ? ":" : "",
		 name->port);
	return out;
}

bool switch_name_precedes(const char *name, const char *other)
{
	struct addr addr, other_addr;
	bool is_addr = addr_parse(&addr, name);

	if (!other || is_addr != addr_parse(&other_addr, other))
		return !other || !is_addr;
	return (is_addr ? addr_compare(&addr, &other_addr) : strcmp(name, other)) < 0;
}
