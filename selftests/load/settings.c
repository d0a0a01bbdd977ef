// SPDX-License-Identifier: GPL-2.0-only
#include "selftests/load/settings.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "base/util.h"

/* getopt takes options with equal values for one, and would then accept an ambiguous prefix. */
#define FIRST_VALUE 256

static int settings_help(const struct setting *settings, const char *usage)
{
	puts(usage);
	for (const struct setting *s = settings; s->name; s++)
		printf("  --%s %-*s%s\n", s->name, 18 - (int)strlen(s->name), s->argument, s->help);
	return 1;
}

static int real_parse(double *value, const char *text, const struct setting *s, struct error *err)
{
	char *end;

	*value = strtod(text, &end);
	if (end != text && !*end && *value >= s->min && *value <= s->max)
		return 0;
	return error_set(err, "%s '%s' is not a number from %g to %g", s->name, text, s->min,
			 s->max);
}

static int setting_set(void *config, const struct setting *s, const char *text, struct error *err)
{
	void *field = (char *)config + s->offset;

	switch (s->kind) {
	case KIND_FLAG:
		*(bool *)field = true;
		break;
	case KIND_TEXT:
		*(const char **)field = text;
		break;
	case KIND_NUMBER:
		return number_parse(field, text, (uint64_t)s->min, (uint64_t)s->max, s->name, err);
	case KIND_REAL:
		return real_parse(field, text, s, err);
	}
	return 0;
}

int settings_parse(const struct setting *settings, const char *usage, void *config, int argc,
		   char **argv, struct error *err)
{
	VEC(struct option) options = {};
	int option, ret = 0;

	for (int i = 0; settings[i].name; i++)
		*vec_push(&options) = (struct option){ .name = settings[i].name,
						       .has_arg = settings[i].kind != KIND_FLAG,
						       .val = FIRST_VALUE + i };
	*vec_push(&options) = (struct option){ .name = "help", .val = 'h' };
	*vec_push(&options) = (struct option){};
	while (!ret && (option = getopt_long(argc, argv, ":", options.at, NULL)) != -1) {
		if (option == 'h')
			ret = settings_help(settings, usage);
		else if (option < FIRST_VALUE)
			ret = error_set(err, "bad option '%s'; see --help", argv[optind - 1]);
		else
			ret = setting_set(config, &settings[option - FIRST_VALUE], optarg, err);
	}
	vec_free(&options);
	if (!ret && optind < argc)
		return error_set(err, "unexpected '%s'; see --help", argv[optind]);
	return ret;
}
