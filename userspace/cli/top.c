// SPDX-License-Identifier: GPL-2.0-only
/* Turns two listings of the flows into rates, and sums those on the links that they cross. */
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "linux/sys/loop.h"
#include "base/number.h"
#include "base/text.h"
#include "base/util.h"

#define MAX_INTERVAL 3600
/* The summary, two headings, two blank lines and the cursor's. */
#define FIXED_LINES 6

struct top {
	struct cli *cli;
	const char *dev;
	uint64_t interval, count;
	json_t *bytes; /* of each QP, at the last look */
	uint64_t looked_us;
};

static double mbit_of(const json_t *row)
{
	return field_number(row, "mbit");
}

static void mbit_add(json_t *row, double mbit)
{
	json_object_set_new(row, "mbit", json_real(round((mbit_of(row) + mbit) * 1000) / 1000));
}

static json_t *top_args(const struct top *top)
{
	return json_pack("{so*}", "dev", top->dev ? text_json(top->dev) : NULL);
}

/* Gives the live QPs that have sent anything since the last look, each with its rate. */
static json_t *top_flows(struct top *top, json_int_t *nr_qps)
{
	json_t *rows = client_call(top->cli, "flow-show", top_args(top));
	json_t *bytes, *busy, *row;
	uint64_t now_us = loop_now();
	size_t i;

	if (!rows)
		return NULL;
	bytes = json_object();
	busy = json_array();
	json_array_foreach(rows, i, row) {
		json_t *total = json_object_get(row, "bytes"), *before;
		char *key = xasprintf("%s %s %lld", field_text(row, "dev"), field_text(row, "peer"),
				      json_integer_value(json_object_get(row, "peer_qpn")));
		double sent;

		before = json_object_get(top->bytes, key);
		sent = json_number_value(total) - json_number_value(before);
		if (total)
			json_object_set(bytes, key, total);
		if (top->bytes && sent > 0) {
			mbit_add(row, 8 * sent / (double)(now_us - top->looked_us));
			json_array_append(busy, row);
		}
		free(key);
	}
	*nr_qps = (json_int_t)json_object_size(bytes);
	json_decref(rows);
	json_decref(top->bytes);
	top->bytes = bytes;
	top->looked_us = now_us;
	return busy;
}

/* A link is known by both addresses, or by its far end's where a switch has one for each link. */
static void links_charge(json_t *index, const json_t *flow)
{
	const json_t *hops = json_object_get(flow, "hops");

	for (size_t i = 1; i < json_array_size(hops); i++) {
		const char *to = json_string_value(json_array_get(hops, i)) ?: "";
		json_t *links = json_object_get(index, to), *link = json_array_get(links, 0),
		       *other;
		size_t n;

		json_array_foreach(links, n, other)
			if (json_equal(json_object_get(other, "from"), json_array_get(hops, i - 1)))
				link = other;
		mbit_add(link, mbit_of(flow));
		json_integer_set(json_object_get(link, "flows"),
				 json_integer_value(json_object_get(link, "flows")) + 1);
	}
}

static json_t *top_links(struct top *top, const json_t *flows)
{
	json_t *links = client_call(top->cli, "link-show", top_args(top)), *row;
	json_t *index = json_object();
	size_t i;

	json_array_foreach(links, i, row) {
		json_object_update_new(row, json_pack("{sf si}", "mbit", 0.0, "flows", 0));
		if (!json_object_get(index, field_text(row, "to")))
			json_object_set_new(index, field_text(row, "to"), json_array());
		json_array_append(json_object_get(index, field_text(row, "to")), row);
	}
	json_array_foreach(flows, i, row)
		links_charge(index, row);
	json_decref(index);
	return links;
}

/* Gives the first @limit: those in trouble, and then the busiest. */
static json_t *rows_rank(json_t *rows, size_t limit)
{
	json_t *ranked = json_array();

	rows_sort(rows, mbit_of);
	rows_sort(rows, row_trouble);
	for (size_t i = 0; i < MIN(json_array_size(rows), limit); i++)
		json_array_append(ranked, json_array_get(rows, i));
	return ranked;
}

static void top_print(const struct top *top, json_t *frame)
{
	static const struct column link_columns[] = {
		{ "FROM", "from_name" },    { "TO", "to_name:to_port" }, { "NEXT-HOP", "to" },
		{ "MBIT/S", "mbit" },	    { "FLOWS", "flows" },	 { "PLANNED", "load" },
		{ "DELAY-US", "delay_us" }, { "STATE", "state" },	 {},
	};
	static const struct column flow_columns[] = {
		{ "DEV", "dev" },	   { "PEER", "peer" },
		{ "PEER-QP", "peer_qpn" }, { "MBIT/S", "mbit" },
		{ "STATE", "state" },	   { "PORT", "port" },
		{ "HOPS", "hop_names" },   {},
	};

	printf("%g Mbit/s from %lld of %lld QPs\n\n", mbit_of(frame),
	       json_integer_value(json_object_get(frame, "busy_qps")),
	       json_integer_value(json_object_get(frame, "qps")));
	output(top->cli, json_object_get(frame, "links"), link_columns);
	putchar('\n');
	output(top->cli, json_object_get(frame, "flows"), flow_columns);
}

/* On a terminal, a frame replaces the last one and is cut to fit. */
static void top_show(const struct top *top, json_t *links, json_t *flows, json_int_t nr_qps)
{
	size_t nr_links = SIZE_MAX, nr_flows = SIZE_MAX, i;
	struct winsize size;
	json_t *frame, *flow;
	bool screen = !top->cli->json && !ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_row;

	if (screen) {
		size_t room = MAX(size.ws_row, FIXED_LINES + 2) - FIXED_LINES;

		nr_links =
			MIN(json_array_size(links), room - MIN(json_array_size(flows), room / 2));
		nr_flows = room - nr_links;
	}
	frame = json_pack("{sf sI sI so so}", "mbit", 0.0, "qps", nr_qps, "busy_qps",
			  (json_int_t)json_array_size(flows), "links", rows_rank(links, nr_links),
			  "flows", rows_rank(flows, nr_flows));
	json_array_foreach(flows, i, flow)
		mbit_add(frame, mbit_of(flow));
	if (top->cli->json) {
		output(top->cli, frame, NULL);
	} else {
		fputs(screen ? "\033[H\033[2J" : "", stdout);
		top_print(top, frame);
		fputs(screen ? "" : "\n", stdout);
	}
	json_decref(frame);
}

static int top_look(struct top *top)
{
	bool first = !top->bytes;
	json_int_t nr_qps;
	json_t *flows = top_flows(top, &nr_qps), *links = NULL;

	if (flows && !first)
		links = top_links(top, flows);
	if (links)
		top_show(top, links, flows, nr_qps);
	json_decref(links);
	json_decref(flows);
	return links || (flows && first) ? 0 : -1;
}

/* Gives false for 'q', and if the terminal has gone. A signal ends the wait. */
static bool keys_await(int signals, uint64_t until)
{
	struct pollfd fds[] = { { STDIN_FILENO, .events = POLLIN }, { signals, .events = POLLIN } };
	char key;

	for (uint64_t now; (now = loop_now()) < until;) {
		if (poll(fds, ARRAY_SIZE(fds), (int)DIV_ROUND_UP(until - now, USEC_PER_MSEC)) <=
			    0 ||
		    fds[1].revents)
			break;
		if (read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q')
			return false;
	}
	return true;
}

/* Gives false if the user quits. Signals are held back until the terminal is as it was. */
static bool top_pause(const struct top *top)
{
	struct termios saved, keys;
	sigset_t held, mask;
	int signals;
	bool more;

	if (tcgetpgrp(STDIN_FILENO) != getpgrp() || tcgetattr(STDIN_FILENO, &saved)) {
		sleep(top->interval);
		return true;
	}
	sigfillset(&held);
	sigdelset(&held, SIGWINCH);
	sigprocmask(SIG_BLOCK, &held, &mask);
	signals = signalfd(-1, &held, SFD_CLOEXEC);
	keys = saved;
	keys.c_lflag &= ~(ICANON | ECHO);
	keys.c_cc[VMIN] = 1;
	tcsetattr(STDIN_FILENO, TCSANOW, &keys);
	more = keys_await(signals, loop_now() + top->interval * USEC_PER_SEC);
	tcsetattr(STDIN_FILENO, TCSANOW, &saved);
	if (signals >= 0)
		close(signals);
	sigprocmask(SIG_SETMASK, &mask, NULL);
	return more;
}

static int top_option(struct top *top, int option)
{
	switch (option) {
	case 'd':
		top->dev = optarg;
		return 0;
	case 'i':
		return number_parse(&top->interval, optarg, 1, MAX_INTERVAL, "--interval",
				    &top->cli->err);
	case 'c':
		return number_parse(&top->count, optarg, 1, UINT32_MAX, "--count", &top->cli->err);
	default:
		return -1;
	}
}

static int top_run(struct cli *cli, int argc, char **argv)
{
	static const struct option options[] = {
		{ "dev", required_argument, NULL, 'd' },
		{ "interval", required_argument, NULL, 'i' },
		{ "count", required_argument, NULL, 'c' },
		{},
	};
	struct top top = { .cli = cli, .interval = 1, .count = UINT64_MAX };
	int ret;

	for (int option; (option = cli_option(cli, argc, argv, options)) != -1;)
		if (top_option(&top, option))
			return -1;
	ret = cli_no_more(cli, argc, argv, optind) ?: top_look(&top);
	while (!ret && top.count-- && !fflush(stdout) && top_pause(&top))
		ret = top_look(&top);
	json_decref(top.bytes);
	return ret;
}

const struct command top_command = {
	.name = "top",
	.summary = "watch this host's flows, and the load that they put on each link",
	.help = "Usage: rocemp top [--dev IFNAME] [--interval SECONDS] [--count N]\n\n"
		"Shows the links, those in trouble and then the busiest first, and the QPs that are\n"
		"sending, once a second until you press q. -j prints an object a line.\n\n"
		"MBIT/S and FLOWS count this host's payload alone. Other hosts' traffic shows in\n"
		"DELAY-US, the link's queue, and in 'rocemp collision'. PLANNED is the number of\n"
		"flows that this agent's jobs plan for the link.\n",
	.run = top_run,
};
