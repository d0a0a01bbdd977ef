// SPDX-License-Identifier: GPL-2.0-only
#include "formats/flows.h"

#include <string.h>

#include "formats/lines.h"
#include "base/number.h"
#include "base/size.h"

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
	unsigned int columns[NR_FIELDS]; /* of each field; NR_FIELDS if a heading leaves it out */
	bool headed;
};

/* A line has one kind of separator, so that the comma in "a b 1,000" cannot start a phase. */
static int cells_split(char *cells[NR_FIELDS], char *text, struct error *err)
{
	const char *separator = strchr(text, ';') ? ";" : strchr(text, ',') ? "," : NULL;

	for (unsigned int n = 0; text && *text; n++) {
		char *cell = text_unquote(separator ? strsep(&text, separator) : text_word(&text));

		if (*cell && n >= NR_FIELDS)
			return error_set(err, "unexpected '%.64s'; " FLOWS_FORM, cell);
		if (*cell)
			cells[n] = cell;
	}
	return 0;
}

/* Gives the field that @title heads, or NR_FIELDS. */
static unsigned int title_find(const char *title)
{
	static const char *const titles[NR_FIELDS][5] = {
		{ "src", "source", "from", "sender" },
		{ "dst", "destination", "to", "receiver" },
		{ "bytes", "size" },
		{ "phase", "round" },
	};
	unsigned int field = 0;

	while (field < NR_FIELDS && !(title && text_is_among(title, titles[field])))
		field++;
	return field;
}

/* A column with a strange title is refused, not skipped: it may hold the sizes. */
static int heading_take(struct flows_reader *reader, char *const cells[NR_FIELDS],
			struct error *err)
{
	reader->headed = true;
	for (unsigned int field = 0; field < NR_FIELDS; field++)
		reader->columns[field] = NR_FIELDS;
	for (unsigned int i = 0; i < NR_FIELDS; i++) {
		unsigned int field = title_find(cells[i]);

		if (!cells[i])
			continue;
		if (field == NR_FIELDS || reader->columns[field] != NR_FIELDS)
			return error_set(
				err,
				"column %u is headed '%.64s'; use src, dst, bytes and phase, each once",
				i + 1, cells[i]);
		reader->columns[field] = i;
	}
	return 0;
}

static int fields_take(const struct flows_reader *reader, char *fields[NR_FIELDS],
		       char *cells[NR_FIELDS], struct error *err)
{
	for (unsigned int field = 0; field < NR_FIELDS; field++) {
		unsigned int i = reader->columns[field];

		if (i < NR_FIELDS) {
			fields[field] = cells[i];
			cells[i] = NULL;
		}
	}
	for (unsigned int i = 0; i < NR_FIELDS; i++)
		if (cells[i])
			return error_set(err, "'%.64s' is in a column with no heading; add one",
					 cells[i]);
	return 0;
}

static int host_take(struct name_set *hosts, uint32_t *id, const char *name, unsigned int line,
		     struct error *err)
{
	if (!name)
		return error_set(err,
				 "a flow needs two hosts; " FLOWS_FORM ", and a title after #");
	if (name_check(name, err) ||
	    (hosts->names.n && name_check_alike(name, hosts->names.at[0], err)))
		return -1;
	*id = name_set_add(hosts, name);
	if (*id >= READ_MAX_HOSTS)
		return error_set(err, "more than %u hosts; split the job", READ_MAX_HOSTS);
	if (*id == hosts->names.lines.n)
		*vec_push(&hosts->names.lines) = line;
	return 0;
}

/* An empty cell in a table is a size that was lost, so it does not take the default. */
static int bytes_take(const struct flows_reader *reader, uint64_t *bytes,
		      char *const fields[NR_FIELDS], struct error *err)
{
	if (fields[FIELD_BYTES])
		return size_parse(bytes, fields[FIELD_BYTES], 0, err);
	if (reader->columns[FIELD_BYTES] < NR_FIELDS && (reader->headed || fields[FIELD_PHASE]))
		return error_set(err, "the size is empty; give one, or 0 to skip the flow");
	*bytes = READ_DEFAULT_BYTES;
	return 0;
}

static int flows_take_line(void *context, const struct line *line, struct error *err)
{
	char *cells[NR_FIELDS] = {}, *fields[NR_FIELDS] = {};
	struct flows_reader *reader = context;
	struct flow flow = {};
	uint64_t phase = 0;

	if (cells_split(cells, line->text, err))
		return -1;
	/* Files that were joined have a heading each. */
	if (title_find(cells[0]) < NR_FIELDS && title_find(cells[1]) < NR_FIELDS)
		return heading_take(reader, cells, err);
	if (fields_take(reader, fields, cells, err) ||
	    host_take(&reader->hosts, &flow.src, fields[FIELD_SRC], line->number, err) ||
	    host_take(&reader->hosts, &flow.dst, fields[FIELD_DST], line->number, err) ||
	    bytes_take(reader, &flow.bytes, fields, err) ||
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
	struct flows_reader reader = { .flows = flows, .columns = { 0, 1, 2, 3 } };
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
