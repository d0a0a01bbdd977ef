// SPDX-License-Identifier: GPL-2.0-only
#include "formats/hostlist.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define HOSTLIST_MAX_BRACKETS 8
#define HOSTLIST_MAX_DIGITS 18

struct range {
	uint64_t low, high;
	int width; /* that of the low end as written, zeros included */
};

/* Literal text, and the bracket after it. An item's last part has no ranges. */
struct part {
	const char *text;
	int len;
	VEC(struct range) ranges;
	const struct range *range; /* with @value, how far the expansion has come */
	uint64_t value;
};

/* What stands between two commas outside brackets. */
struct item {
	struct part parts[HOSTLIST_MAX_BRACKETS + 1];
	unsigned int nr_brackets;
	uint64_t count; /* saturates just past READ_MAX_HOSTS */
};

static int bound_parse(uint64_t *value, const char **at, struct error *err)
{
	size_t digits = strspn(*at, "0123456789");

	if (!digits || digits > HOSTLIST_MAX_DIGITS)
		return error_set(err, "expected a number of 1 to %u digits at '%.24s'",
				 HOSTLIST_MAX_DIGITS, *at);
	*value = strtoull(*at, NULL, 10);
	*at += digits;
	return 0;
}

static int range_parse(struct range *range, const char **at, struct error *err)
{
	const char *start = *at + strspn(*at, " ");

	*at = start;
	if (bound_parse(&range->low, at, err))
		return -1;
	range->width = (int)(*at - start);
	range->high = range->low;
	if (**at != '-')
		return 0;
	++*at;
	if (bound_parse(&range->high, at, err))
		return -1;
	if (range->high < range->low)
		return error_set(err, "the range %.*s runs backwards; put the low end first",
				 (int)(*at - start), start);
	return 0;
}

static int bracket_parse(struct item *item, struct part *part, const char **at, struct error *err)
{
	uint64_t count = 0;

	do {
		struct range *range = vec_push(&part->ranges);

		++*at;
		if (range_parse(range, at, err))
			return -1;
		count = MIN(count + range->high - range->low + 1, READ_MAX_HOSTS + 1);
	} while (**at == ',');
	if (**at != ']')
		return error_set(err, "expected ',' or ']' at '%.24s'", *at);
	++*at;
	part->range = part->ranges.at;
	part->value = part->range->low;
	item->nr_brackets++;
	item->count = MIN(item->count * count, READ_MAX_HOSTS + 1);
	return 0;
}

static int item_parse(struct item *item, const char **at, struct error *err)
{
	for (struct part *part = item->parts;; part++) {
		part->text = *at;
		part->len = (int)strcspn(*at, "[,");
		*at += part->len;
		if (**at != '[')
			return 0;
		if (part == &item->parts[HOSTLIST_MAX_BRACKETS])
			return error_set(err, "more than %u brackets in a name",
					 HOSTLIST_MAX_BRACKETS);
		if (bracket_parse(item, part, at, err))
			return -1;
	}
}

/* Gives false on wrapping round to the first value. */
static bool part_advance(struct part *part)
{
	bool wraps;

	if (part->value++ < part->range->high)
		return true;
	wraps = ++part->range == part->ranges.at + part->ranges.n;
	if (wraps)
		part->range = part->ranges.at;
	part->value = part->range->low;
	return !wraps;
}

/* Slurm's order, and so that of the ranks: the last bracket varies fastest, and then the first. */
static bool item_advance(struct item *item)
{
	for (unsigned int i = 0, n = item->nr_brackets; i < n; i++)
		if (part_advance(&item->parts[(i + n - 1) % n]))
			return true;
	return false;
}

static void item_format(const struct item *item, char *name, size_t size)
{
	size_t len = 0;

	for (unsigned int i = 0; i <= item->nr_brackets && len < size; i++) {
		const struct part *part = &item->parts[i];

		len += snprintf(name + len, size - len, "%.*s", part->len, part->text);
		if (part->range && len < size)
			len += snprintf(name + len, size - len, "%0*" PRIu64, part->range->width,
					part->value);
	}
}

static int item_expand(struct item *item, struct names *names, struct error *err)
{
	char name[READ_MAX_NAME + 2]; /* with room to show that one is too long */

	do {
		item_format(item, name, sizeof(name));
		if (strlen(name) > READ_MAX_NAME)
			return name_check(name, err);
		*vec_push(names) = xstrdup(name);
	} while (item_advance(item));
	return 0;
}

static int item_take(struct names *names, const char **at, uint32_t max_item, struct error *err)
{
	struct item item = { .count = 1 };
	const char *start = *at;
	int ret = item_parse(&item, at, err);

	if (ret)
		error_prefix(err, "in '%.64s': ", start);
	else if (item.count > max_item || names->n + item.count > READ_MAX_HOSTS)
		ret = error_set(err, "'%.*s' makes more than %u hosts; narrow its ranges",
				(int)MIN(*at - start, 64), start,
				item.count > max_item ? max_item : READ_MAX_HOSTS);
	else
		ret = item_expand(&item, names, err);
	for (size_t i = 0; i < ARRAY_SIZE(item.parts); i++)
		vec_free(&item.parts[i].ranges);
	return ret;
}

int hostlist_expand(struct names *names, const char *list, uint32_t max_item, struct error *err)
{
	while (*(list += strspn(list, ", \t")))
		if (item_take(names, &list, max_item, err))
			return -1;
	return 0;
}
