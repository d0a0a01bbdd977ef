// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>

#include "selftests/load/load.h"

static const char usage[] =
	"Usage: rocemp-load --order H,H,... | --hosts FILE | --flows FILE | --schedule FILE\n"
	"Runs checked RC traffic among this machine's rxe devices, and prints JSON.\n"
	"A host is N or hN for rxeN, or one of its IP addresses.\n";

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
	{ "jitter", "SHARE", "vary each gap by up to this share of it", REAL(jitter, 0, 1) },
	{ "phase-gap", "SEC", "idle between phases", SECONDS(phase_gap) },
	{ "duration", "SEC", "stream for this long, or until SIGTERM", SECONDS(duration) },
	{ "interval", "SEC", "record a timeline at this step", SECONDS(interval) },
	{ "timeout", "SEC", "give up once nothing completes for this long (120)",
	  REAL(timeout, 0.001, SETTING_MAX_SECONDS) },
	{ "op", "OP", "write, send or read (write)", TEXT(op) },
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
	{ "sl", "N", "the service level (0)", NUMBER(sl, 0, 15) },
	{ "ipv6", "", "use IPv6 for hosts that are given by number", FLAG(ipv6) },
	{ "ready", "FILE", "list the QPs there once they are connected", TEXT(ready) },
	{ "pause", "", "then wait for SIGUSR1", FLAG(pause) },
	{ "pause-again", "", "wait for SIGUSR1 between rounds too", FLAG(pause_again) },
	{ "wait", "SEC", "then wait this long", SECONDS(wait) },
	{ "rate", "MBIT", "the line rate that shares refer to (10)", REAL(rate, 0.001, 1e7) },
	{},
};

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

int config_parse(struct config *config, int argc, char **argv, struct error *err)
{
	int ret;

	*config = (struct config){
		.pattern = "ring",
		.op = "write",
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
	ret = settings_parse(settings, usage, config, argc, argv, err);
	if (ret)
		return ret;
	if (!!config->order + !!config->hosts + !!config->flows + !!config->schedule != 1)
		return error_set(err, "give one of --order, --hosts, --flows and --schedule");
	if (config->interval && config->interval < 0.001)
		return error_set(err, "interval %g is below the least, 0.001", config->interval);
	return opcode_parse(&config->opcode, config->op, err);
}
