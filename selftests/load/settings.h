/* SPDX-License-Identifier: GPL-2.0-only */
/* A workload's command line, as a table of the fields of its own struct config. */
#ifndef ROCEMP_LOAD_SETTINGS_H
#define ROCEMP_LOAD_SETTINGS_H

#include <stddef.h>

#include "base/error.h"

enum setting_kind {
	KIND_FLAG, /* bool */
	KIND_TEXT, /* const char * */
	KIND_NUMBER, /* uint64_t */
	KIND_REAL, /* double */
};

struct setting {
	const char *name, *argument, *help;
	enum setting_kind kind;
	size_t offset;
	double min, max;
};

#define SETTING_MAX_SECONDS 1e6

#define FIELD(kind, field, min, max) kind, offsetof(struct config, field), min, max
#define FLAG(field) FIELD(KIND_FLAG, field, 0, 0)
#define TEXT(field) FIELD(KIND_TEXT, field, 0, 0)
#define NUMBER(field, min, max) FIELD(KIND_NUMBER, field, min, max)
#define REAL(field, min, max) FIELD(KIND_REAL, field, min, max)
#define SECONDS(field) REAL(field, 0, SETTING_MAX_SECONDS)

/* An entry with no name ends @settings. Returns 1 once it has printed the help. */
int settings_parse(const struct setting *settings, const char *usage, void *config, int argc,
		   char **argv, struct error *err);

#endif
