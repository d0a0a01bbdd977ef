// SPDX-License-Identifier: GPL-2.0-only
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "selftests/load/load.h"

enum kind {
	KIND_FLAG,
	KIND_TEXT,
	KIND_NUMBER,
	KIND_REAL,
	KIND_OPCODE
};

struct setting {
	const char *name, *argument, *help;
	enum kind kind;
	size_t offset;
	double min, max;
};

#define FIELD(kind, field, min, max) kind, offsetof(struct config, field), min, max
#define FLAG(field) FIELD(KIND_FLAG, field, 0, 0)
#define TEXT(field) FIELD(KIND_TEXT, field, 0, 0)
#define NUMBER(field, min, max) FIELD(KIND_NUMBER, field, min, max)
#define SECONDS(field) FIELD(KIND_REAL, field, 0, LOAD_MAX_SECONDS)

static const struct setting settings[] = {
	{ "order", "H,H,...", "run the pattern over these hosts", TEXT(order) },
	{ "hosts", "FILE", "run the pattern over a hosts file", TEXT(hosts) },
	{ "flows", "FILE", "run a flows file", TEXT(flows) },
	{ "schedule", "FILE", "run a schedule, or timed arrivals", TEXT(schedule) },
	{ "pattern", "P", "the collective (ring)", TEXT(pattern) },
	{ "bytes", "N", "a rank's data in the pattern (1048576)",
	  NUMBER(bytes, 1, LOAD_MAX_BYTES) },
	{ "rounds", "N", "repeat on the same QPs (1)", NUMBER(rounds, 1, 100000) },
	{ "gap", "SEC", "idle between rounds", SECONDS(gap) },
	{ "jitter", "SHARE", "vary each gap by up to this share of it",
	  FIELD(KIND_REAL, jitter, 0, 1) },
	{ "phase-gap", "SEC", "idle between phases", SECONDS(phase_gap) },
	{ "duration", "SEC", "stream for this long, or until SIGTERM", SECONDS(duration) },
	{ "interval", "SEC", "record a timeline at this step", SECONDS(interval) },
	{ "timeout", "SEC", "give up once nothing completes for this long (120)",
	  FIELD(KIND_REAL, timeout, 0.001, LOAD_MAX_SECONDS) },
	{ "op", "OP", "write, send or read (write)", FIELD(KIND_OPCODE, opcode, 0, 0) },
	{ "qps", "N", "QPs a flow (1)", NUMBER(qps, 1, 256) },
	{ "idle", "N", "QPs that never send, connected after each that does (0)",
	  NUMBER(idle, 0, 256) },
	{ "message", "N", "bytes a message (65536)", NUMBER(message, 1, 1 << 28) },
	{ "depth", "N", "messages in flight on a QP (8)", NUMBER(depth, 1, 4096) },
	{ "ack-timeout", "N", "4.096 us * 2^N, or 0 for none (20)", NUMBER(ack_timeout, 0, 31) },
	{ "retries", "N", "rxe takes 7 as for ever (6)", NUMBER(retries, 0, 7) },
	{ "psn", "N", "the first PSN (0)", NUMBER(psn, 0, 0xffffff) },
	{ "label", "N", "one flow label for all QPs (0)", NUMBER(label, 0, LOAD_MAX_LABEL) },
	{ "own-labels", "", "a flow label for each QP, seeded by --label", FLAG(own_labels) },
	{ "tclass", "N", "the traffic class: DSCP * 4 + ECN (0)", NUMBER(tclass, 0, 255) },
	{ "ipv6", "", "use IPv6 for hosts that are given by number", FLAG(ipv6) },
	{ "ready", "FILE", "list the QPs there once they are connected", TEXT(ready) },
	{ "pause", "", "then wait for SIGUSR1", FLAG(pause) },
	{ "pause-again", "", "wait for SIGUSR1 between rounds too", FLAG(pause_again) },
	{ "wait", "SEC", "then wait this long", SECONDS(wait) },
	{ "rate", "MBIT", "the line rate that shares refer to (10)",
	  FIELD(KIND_REAL, rate, 0.001, 1e7) },
	{ "help", "", "print this", FIELD(KIND_FLAG, order, 0, 0) },
};

static int config_help(void)
{
	puts("Usage: rocemp-load --order H,H,... | --hosts FILE | --flows FILE | --schedule FILE\n"
	     "Runs checked RC traffic among this machine's rxe devices, and prints JSON.\n"
	     "A host is N or hN for rxeN, or one of its IP addresses.\n");
	for (const struct setting *s = settings; s < settings + ARRAY_SIZE(settings); s++)
		printf("  --%s %-*s%s\n", s->name, 18 - (int)strlen(s->name), s->argument, s->help);
	return 1;
}

static int opcode_parse(enum ibv_wr_opcode *opcode, const char *text, struct error *err)
{
	if (!strcmp(text, "write"))
		*opcode = IBV_WR_RDMA_WRITE;
	else if (!strcmp(text, "send"))
		*opcode = IBV_WR_SEND;
	else if (!strcmp(text, "read"))
		*opcode = IBV_WR_RDMA_READ;
	else
		return error_set(err, "unknown op '%s'; use write, send or read", text);
	return 0;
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

static int config_set(struct config *config, const struct setting *s, const char *text,
		      struct error *err)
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
	case KIND_OPCODE:
		return opcode_parse(field, text, err);
	}
	return 0;
}

int config_parse(struct config *config, int argc, char **argv, struct error *err)
{
	struct option options[ARRAY_SIZE(settings) + 1] = {};
	int option, which;

	*config = (struct config){
		.pattern = "ring",
		.opcode = IBV_WR_RDMA_WRITE,
		.bytes = 1 << 20,
		.message = 1 << 16,
		.depth = 8,
		.qps = 1,
		.rounds = 1,
		.ack_timeout = 20,
		.retries = 6,
		.rate = 10,
		.timeout = 120,
	};
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		options[i] = (struct option){ .name = settings[i].name,
					      .has_arg = settings[i].kind != KIND_FLAG,
					      .val = (int)i + 256 };
	while ((option = getopt_long(argc, argv, ":", options, &which)) != -1) {
		if (option == '?' || option == ':')
			return error_set(err, "bad option '%s'; see --help", argv[optind - 1]);
		if (!strcmp(settings[which].name, "help"))
			return config_help();
		if (config_set(config, &settings[which], optarg, err))
			return -1;
	}
	if (optind < argc)
		return error_set(err, "unexpected '%s'; see --help", argv[optind]);
	if (!!config->order + !!config->hosts + !!config->flows + !!config->schedule != 1)
		return error_set(err, "give one of --order, --hosts, --flows and --schedule");
	if (config->interval && config->interval < 0.001)
		return error_set(err, "interval %g is below the least, 0.001", config->interval);
	return 0;
}
