// SPDX-License-Identifier: GPL-2.0-only
/* Drives one actuator's operations from a test, with no agent around it. */
#include <stdio.h>
#include <systemd/sd-event.h>
#include <unistd.h>

#include "act/actuator.h"
#include "lib/number.h"

static const char usage[] =
	"Usage: rocemp-actuator [--offloaded] label|packet DEV [COMMAND]...\n"
	"Each COMMAND is one argument, and prints one line of JSON. The first to fail ends the run.\n"
	"What is in force stays so at exit, unless the last command is 'close'.\n"
	"\n"
	"  apply [PEER=PORT[,PORT]...]...  replace all rules\n"
	"  list | counters | tunables\n"
	"  tune NAME VALUE\n"
	"  events                          the callbacks since the last 'events'\n"
	"  close\n"
	"  -                               take commands from stdin, each after the last one's answer;\n"
	"                                  a failure prints {\"error\": TEXT}\n";

struct tool {
	struct actuator *act;
	sd_event *loop;
	json_t *events;
	char *words; /* the rest of the command */
	struct error err;
};

static char *next_word(struct tool *t)
{
	return strtok_r(NULL, " \t\n", &t->words);
}

static int next_number(struct tool *t, uint64_t *value, uint64_t max, const char *what)
{
	return number_parse(value, next_word(t) ?: "", 0, max, what, &t->err);
}

static int parse_addr(struct tool *t, struct addr *addr, const char *text)
{
	if (text && addr_parse(addr, text))
		return 0;
	return error_set(&t->err, "'%s' is not an address", text ?: "");
}

/* PEER=PORT[,PORT]... */
static int parse_rule(struct tool *t, struct rule *rule, char *text)
{
	uint64_t port;

	if (parse_addr(t, &rule->peer, strsep(&text, "=")))
		return -1;
	while (text && *text) {
		if (rule->nr_ports == RULE_MAX_PORTS)
			return error_set(&t->err, "more than %d ports", RULE_MAX_PORTS);
		if (number_parse(&port, strsep(&text, ","), 0, UINT16_MAX, "port", &t->err))
			return -1;
		rule->ports[rule->nr_ports++] = port;
	}
	return 0;
}

static json_t *qp_to_json(const struct qp_info *qp)
{
	json_t *out = json_pack("{ss ss ss sb sb}", "local", addr_str(&qp->local), "peer",
				addr_str(&qp->peer), "comm", qp->comm, "steered", qp->steered,
				"movable", qp->movable);

#define PUT(field) json_object_set_new(out, #field, json_integer((json_int_t)qp->field))
	PUT(qpn);
	PUT(peer_qpn);
	PUT(pid);
	PUT(port);
	PUT(traffic_class);
	PUT(packets);
	PUT(bytes);
#undef PUT
	return out;
}

static void on_qp_seen(void *context, const struct qp_info *qp)
{
	struct tool *t = context;

	json_array_append_new(t->events, json_pack("{ss so}", "event", "qp", "qp", qp_to_json(qp)));
}

/* Commands give their answer, or NULL with t->err set. */
static json_t *answer(int failed, json_t *out)
{
	if (!failed)
		return out;
	json_decref(out);
	return NULL;
}

static json_t *do_apply(struct tool *t)
{
	VEC(struct rule) rules = {};
	int failed = 0;
	char *word;

	while (!failed && (word = next_word(t)))
		failed = parse_rule(t, vec_push(&rules), word);
	failed = failed ?: t->act->ops->apply(t->act, rules.at, rules.n, &t->err);
	vec_free(&rules);
	return answer(failed, json_object());
}

static json_t *do_list(struct tool *t)
{
	struct qp_list qps = {};
	json_t *out = json_array();
	int failed = t->act->ops->list(t->act, &qps, &t->err);

	vec_for_each(qp, &qps)
		json_array_append_new(out, qp_to_json(qp));
	vec_free(&qps);
	return answer(failed, out);
}

static json_t *do_counters(struct tool *t)
{
	json_t *out = json_object();

	return answer(t->act->ops->counters(t->act, out, &t->err), out);
}

static json_t *do_tunables(struct tool *t)
{
	json_t *out = json_object();

	return answer(t->act->ops->tunables(t->act, out, &t->err), out);
}

static json_t *do_tune(struct tool *t)
{
	const char *name = next_word(t) ?: "";
	uint64_t value;

	return answer(next_number(t, &value, UINT64_MAX, "value") ||
			      t->act->ops->tune(t->act, name, value, &t->err),
		      json_object());
}

static json_t *do_events(struct tool *t)
{
	json_t *out = t->events;

	t->events = json_array();
	return out;
}

static json_t *do_close(struct tool *t)
{
	t->act->ops->close(t->act, false);
	t->act = NULL;
	return json_object();
}

static const struct {
	const char *name;
	json_t *(*run)(struct tool *t);
} commands[] = {
	{ "apply", do_apply }, { "list", do_list },	{ "counters", do_counters },
	{ "tune", do_tune },   { "events", do_events }, { "tunables", do_tunables },
	{ "close", do_close },
};

static json_t *run(struct tool *t, char *line)
{
	const char *name = strtok_r(line, " \t\n", &t->words) ?: "";

	for (size_t i = 0; t->act && i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(name, commands[i].name))
			return commands[i].run(t);
	}
	error_set(&t->err, "no command '%s'%s", name, t->act ? "" : " after 'close'");
	return NULL;
}

static void print(json_t *value)
{
	json_dumpf(value, stdout, JSON_COMPACT);
	json_decref(value);
	putchar('\n');
	fflush(stdout);
}

static int on_input(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct tool *t = context;
	char *line = NULL;
	size_t size = 0;

	if (getline(&line, &size, stdin) < 0)
		sd_event_exit(t->loop, 0);
	else
		print(run(t, line) ?: json_pack("{ss}", "error", t->err.text));
	free(line);
	return 0;
}

static int serve(struct tool *t)
{
	sd_event_source *input;

	if (sd_event_add_io(t->loop, &input, STDIN_FILENO, EPOLLIN, on_input, t) < 0)
		return error_set(&t->err, "stdin must be a pipe");
	/* Callbacks that are due come before the next command. */
	sd_event_source_set_priority(input, SD_EVENT_PRIORITY_IDLE);
	sd_event_loop(t->loop);
	sd_event_source_unref(input);
	return 0;
}

static int run_all(struct tool *t, char **args)
{
	for (; *args; args++) {
		json_t *out;

		if (!strcmp(*args, "-"))
			return serve(t);
		while (sd_event_run(t->loop, 0) > 0)
			;
		out = run(t, *args);
		if (!out)
			return -1;
		print(out);
	}
	return 0;
}

static int open_actuator(struct tool *t, const char *name, const char *dev, struct nic *nic)
{
	static const struct actuator_ops *const all[] = { &label_actuator, &packet_actuator };
	struct actuator_config config = {
		.nic = nic, .run_dir = "/run", .loop = t->loop, .qp_seen = on_qp_seen, .context = t
	};

	snprintf(nic->name, sizeof(nic->name), "%s", dev);
	nic->ifindex = if_nametoindex(dev);
	if (!nic->ifindex)
		return error_set(&t->err, "no device '%s'", dev);
	error_set(&t->err, "no actuator '%s'", name);
	for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
		if (!strcmp(name, all[i]->name))
			t->act = all[i]->open(&config, &t->err);
	}
	return t->act ? 0 : -1;
}

int main(int argc, char **argv)
{
	struct nic nic = { .offloaded = argc > 1 && !strcmp(argv[1], "--offloaded") };
	char **args = argv + 1 + nic.offloaded;
	struct tool t = {};
	int failed;

	if (argv + argc - args < 2 || sd_event_default(&t.loop) < 0) {
		fputs(usage, stderr);
		return 2;
	}
	t.events = json_array();
	failed = open_actuator(&t, args[0], args[1], &nic) || run_all(&t, args + 2);
	if (failed)
		fprintf(stderr, "rocemp-actuator: %s\n", t.err.text);
	if (t.act)
		t.act->ops->close(t.act, true);
	json_decref(t.events);
	sd_event_unref(t.loop);
	return failed;
}
