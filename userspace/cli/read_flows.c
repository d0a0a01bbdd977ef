// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>

#include "cli/read.h"
#include "cli/read_lines.h"
#include "cli/read_names.h"
#include "lib/number.h"
#include "lib/size.h"

#define FLOWS_FORM "write SRC DST [BYTES [PHASE]]"

enum {
	FIELD_SRC,
	FIELD_DST,
	FIELD_BYTES,
	FIELD_PHASE,
	NR_FIELDS
};

struct flows_reader {
	struct flows *flows;
	struct name_set hosts;
};

/* A line has one kind of separator, so that the comma in "a b 1,000" cannot start a phase. */
static int fields_split(char *fields[NR_FIELDS], char *text, struct error *err)
{
	const char *separator = strchr(text, ';') ? ";" : strchr(text, ',') ? "," : NULL;

	for (unsigned int n = 0; text && *text; n++) {
		char *field = text_unquote(separator ? strsep(&text, separator) : text_word(&text));

		if (*field && n >= NR_FIELDS)
			return error_set(err, "unexpected '%.64s'; " FLOWS_FORM, field);
		if (*field)
			fields[n] = field;
	}
	if (!fields[FIELD_SRC] || !fields[FIELD_DST])
		return error_set(err, "a flow needs two hosts; " FLOWS_FORM);
	return 0;
}

/* Only the columns' own order counts as a heading: any other would be read wrongly. */
static int heading_check(char *const fields[NR_FIELDS], bool *found, struct error *err)
{
	static const char *const titles[NR_FIELDS][5] = {
		{ "src", "source", "from", "sender" },
		{ "dst", "destination", "to", "receiver" },
		{ "bytes", "size" },
		{ "phase", "round" },
	};

	*found = false;
	for (unsigned int i = 0; i < NR_FIELDS; i++)
		*found |= text_is_among(fields[FIELD_SRC], titles[i]);
	for (unsigned int i = 0; *found && i < NR_FIELDS; i++)
		if (fields[i] && !text_is_among(fields[i], titles[i]))
			return error_set(err, "column %u is headed '%.64s', not '%s'; " FLOWS_FORM,
					 i + 1, fields[i], titles[i][0]);
	return 0;
}

static int host_take(struct name_set *hosts, uint32_t *id, const char *name, struct error *err)
{
	if (name_check(name, err) ||
	    (hosts->names.n && name_check_alike(name, hosts->names.at[0], err)))
		return -1;
	*id = name_set_add(hosts, name);
	if (*id >= READ_MAX_HOSTS)
		return error_set(err, "more than %u hosts; split the job", READ_MAX_HOSTS);
	return 0;
}

static int flows_take_line(void *context, const struct line *line, struct error *err)
{
	struct flow flow = { .bytes = READ_DEFAULT_BYTES };
	struct flows_reader *reader = context;
	char *fields[NR_FIELDS] = {};
	bool heading = false;
	uint64_t phase = 0;

	if (fields_split(fields, line->text, err) ||
	    (!reader->hosts.names.n && heading_check(fields, &heading, err)))
		return -1;
	if (heading)
		return 0;
	if (host_take(&reader->hosts, &flow.src, fields[FIELD_SRC], err) ||
	    host_take(&reader->hosts, &flow.dst, fields[FIELD_DST], err) ||
	    (fields[FIELD_BYTES] && size_parse(&flow.bytes, fields[FIELD_BYTES], 0, err)) ||
	    (fields[FIELD_PHASE] &&
	     number_parse(&phase, fields[FIELD_PHASE], 0, UINT32_MAX, "the phase", err)))
		return -1;
	if (reader->flows->n == READ_MAX_FLOWS)
		return error_set(err, "more than %u flows; split the job", READ_MAX_FLOWS);
	flow.phase = phase;
	if (flow.bytes)
		*vec_push(reader->flows) = flow;
	return 0;
}

static int phase_compare(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* Closes the gaps between the phases' numbers, and keeps their order. */
static void phases_renumber(struct flows *flows)
{
	struct intern seen = INTERN_INIT(uint32_t);
	uint32_t *sorted;

	vec_for_each(flow, flows)
		intern_add(&seen, &flow->phase);
	sorted = (uint32_t *)seen.keys;
	qsort(sorted, seen.n, sizeof(*sorted), phase_compare);
	vec_for_each(flow, flows) {
		uint32_t *at =
			bsearch(&flow->phase, sorted, seen.n, sizeof(*sorted), phase_compare);

		flow->phase = at - sorted;
	}
	intern_free(&seen);
}

int read_flows(struct flows *flows, struct names *hosts, const char *path, struct error *err)
{
	struct flows_reader reader = { .flows = flows };
	int ret;

	*flows = (struct flows){};
	*hosts = (struct names){};
	ret = lines_read(path, flows_take_line, &reader, err);
	if (!ret && !flows->n)
		ret = error_set(err, "%s holds no flow; " FLOWS_FORM " a line", path);
	if (ret) {
		vec_free(flows);
		name_set_free(&reader.hosts);
		return -1;
	}
	phases_renumber(flows);
	*hosts = reader.hosts.names;
	intern_free(&reader.hosts.index);
	return 0;
}
