// SPDX-License-Identifier: GPL-2.0-only
/* The first line is "KIND [ARGUMENT]", and the rest is a file of that kind. */
#include <resolv.h>

#include "cli/plan_input.h"
#include "formats/config.h"
#include "formats/hostlist.h"
#include "formats/key_file.h"
#include "formats/hosts.h"
#include "formats/nccl.h"
#include "formats/rail_table.h"
#include "formats/switch_names.h"
#include "base/size.h"
#include "linux/reflector.h"
#include "model/pattern.h"
#include "selftests/fuzz/fuzz_harness.h"

#define MAX_ETCD_EVENTS 64
#define PINS_TREE "xgft(2;2,4;1,2;1,2)"

/* A call to etcd that awaits its reply, or a watch of the keys that have @prefix. */
struct etcd_request {
	etcd_heard_t *heard;
	void *context;
	char prefix[128];
};

static struct etcd {
	etcd_failed_t *failed;
	void *context;
	VEC(struct etcd_request) requests; /* the oldest first; those that have ended are zeroed */
} gateway;
static struct error err;

static const char *as_file(struct text body)
{
	return harness_file("input", body);
}

static void fuzz_hosts(const char *argument, struct text body)
{
	struct host_nics nics;
	struct names hosts;

	if (read_hosts(&hosts, as_file(body), &err))
		return;
	hosts_index_nics(&nics, &hosts, READ_MAX_HOSTS, &err);
	host_nics_free(&nics);
	names_free(&hosts);
}

static void fuzz_switches(const char *argument, struct text body)
{
	struct switch_names names;

	read_switch_names(&names, as_file(body), &err);
	switch_names_free(&names);
}

/* Each element is taken for a row of the table, and for a host's report. */
static void fuzz_rails(const char *argument, struct text body)
{
	json_t *list = json_loadb(body.at, body.len, 0, NULL), *reports = json_array();
	json_t *item, *table;
	size_t i;

	json_array_foreach(list, i, item) {
		free(rail_table_line("host", item));
		json_array_append(reports, rail_report_check(item, &err) ? json_null() : item);
	}
	table = rail_table_make(reports);
	json_array_foreach(table, i, item)
		free(rail_table_line("host", item));
	json_decref(table);
	json_decref(reports);
	json_decref(list);
}

static void fuzz_flows(const char *argument, struct text body)
{
	struct flows flows;
	struct names hosts;

	read_flows(&flows, &hosts, as_file(body), &err);
	vec_free(&flows);
	names_free(&hosts);
}

static void fuzz_hostlist(const char *list, struct text body)
{
	struct names names = {};

	hostlist_expand(&names, list, READ_MAX_HOSTS, &err);
	names_free(&names);
}

/* The argument is "SPINES[ JOB'S HOSTLIST]", and the file is a topology.conf or a topology.yaml. */
static void fuzz_slurm(const char *argument, struct text body)
{
	char *list = xstrdup(argument), *spines = strsep(&list, " ");
	struct tree tree = { .slurm_path = as_file(body), .spines = *spines ? spines : NULL };
	struct names job = {};

	if (!list)
		tree_load(&tree, &err);
	else if (!hostlist_expand(&job, list, READ_MAX_HOSTS, &err))
		tree_load_for(&tree, &job, &err);
	tree_free(&tree);
	names_free(&job);
	free(spines);
}

/* The argument is a hosts file, with '|' between its lines. */
static void fuzz_nccl(const char *argument, struct text body)
{
	struct names hosts = {}, nics;
	char *lines = xstrdup(argument);
	struct flows flows;
	const char *path;

	for (char *bar; (bar = strchr(lines, '|'));)
		*bar = '\n';
	if (!*lines || !read_hosts(&hosts, as_file((struct text){ lines, strlen(lines) }), &err)) {
		path = as_file(body);
		read_nccl(&flows, &nics, &path, 1, &hosts, &err);
		vec_free(&flows);
		names_free(&nics);
	}
	names_free(&hosts);
	free(lines);
}

static void fuzz_config(const char *argument, struct text body)
{
	json_decref(read_config(as_file(body), &err));
}

static void fuzz_key(const char *argument, struct text body)
{
	struct key key;

	read_key(&key, as_file(body), &err);
}

static void fuzz_topology(const char *spec, struct text body)
{
	struct tree tree = { .spec = spec };

	tree_load(&tree, &err);
	tree_free(&tree);
}

/* The file's length is the number of ranks. Each host has three ranks and two rails. */
static void fuzz_pattern(const char *spec, struct text body)
{
	uint32_t nics[2 * 64];
	struct rails rails = { 2, nics };
	struct pattern_request request = {
		spec, body.len % 64, READ_DEFAULT_BYTES, &rails, true, 0
	};
	struct pattern_size size;
	struct flows flows = {};

	for (uint32_t i = 0; i < ARRAY_SIZE(nics); i++)
		nics[i] = i / 6 * 2 + i % 2;
	pattern_expand(&flows, spec, request.nr_ranks, READ_DEFAULT_BYTES, &err);
	pattern_place(&flows, &size, &request, &err);
	vec_free(&flows);
}

static void fuzz_pins(const char *argument, struct text body)
{
	struct plan_input input = { xstrdup("all-to-all"), .pins_path = as_file(body),
				    .tree.spec = PINS_TREE };

	plan_input_load(&input, &err);
	plan_input_free(&input);
}

static void fuzz_words(const char *word, struct text body)
{
	struct allowance allowance;
	uint64_t bytes;

	size_parse(&bytes, word, 1, &err);
	allowance_parse(&allowance, word, &err);
}

static void play_stored(struct text script)
{
	if (!harness_command("{\"command\": \"job-show\"}"))
		return;
	harness_wait(1);
	harness_trace();
	harness_wait(USEC_PER_SEC);
	harness_report();
}

static void fuzz_stored(const char *argument, struct text body)
{
	harness_file("job.input.json", body);
	harness_file("drains.json", body);
	harness_run((struct engine_config){ .nr_devs = 2 }, play_stored, body);
}

static void play_remembered(struct text script)
{
	harness_command("{\"command\": \"path-trace\", \"peer\": \"10.0.2.2\"}");
	play_stored(script);
}

static void fuzz_remembered(const char *argument, struct text body)
{
	harness_file("paths.nic0.json", body);
	harness_run((struct engine_config){ .nr_devs = 2 }, play_remembered, body);
}

static struct etcd *gateway_open(struct io *io, const struct etcd_config *config, uint64_t timeout,
				 etcd_failed_t *failed, void *context, struct error *why)
{
	gateway = (struct etcd){ failed, .context = context };
	return &gateway;
}

static void gateway_close(struct etcd *etcd)
{
	vec_free(&gateway.requests);
}

static void gateway_call(struct etcd *etcd, const char *path, json_t *request, etcd_heard_t *heard,
			 void *context)
{
	json_t *key = json_object_get(json_object_get(request, "create_request"), "key");
	struct etcd_request *entry = vec_push(&etcd->requests);

	*entry = (struct etcd_request){ heard, .context = context };
	b64_pton(json_string_value(key) ?: "", (uint8_t *)entry->prefix, sizeof(entry->prefix) - 1);
	json_decref(request);
}

static void gateway_cancel(struct etcd *etcd, const void *context)
{
	vec_for_each(request, &etcd->requests)
		if (request->context == context)
			*request = (struct etcd_request){};
}

static void gateway_fail(struct etcd *etcd, const char *why)
{
	etcd->requests.n = 0;
	etcd->failed(etcd->context, why);
}

static void gateway_state(const struct etcd *etcd, struct etcd_state *state)
{
	*state = (struct etcd_state){ .endpoint = "gateway" };
}

/* Answers the newest call, or with @watch the newest watch. */
static void gateway_say(bool watch, struct text line)
{
	json_t *reply = json_loadb(line.at, line.len, 0, NULL);

	for (size_t i = gateway.requests.n; reply && i--;) {
		struct etcd_request request = gateway.requests.at[i];

		if (!request.heard || watch != !!*request.prefix)
			continue;
		if (!watch)
			gateway.requests.at[i] = (struct etcd_request){};
		request.heard(request.context, reply);
		break;
	}
	json_decref(reply);
}

static json_t *base64_json(struct text text)
{
	char *digits = xcalloc(2 * text.len + 8, 1);
	json_t *value;

	b64_ntop((const uint8_t *)text.at, text.len, digits, 2 * text.len + 8);
	value = json_string(digits);
	free(digits);
	return value;
}

/* Tells each watch of the key. Its lease is 1. */
static void gateway_put(struct text key, struct text value)
{
	json_t *event = json_pack("{s[{s{so so ss ss}}]}", "events", "kv", "key", base64_json(key),
				  "value", base64_json(value), "lease", "1", "mod_revision", "1");

	for (size_t i = 0; i < gateway.requests.n; i++) {
		const struct etcd_request *watch = &gateway.requests.at[i];
		size_t len = strlen(watch->prefix);

		if (len && len <= key.len && !memcmp(watch->prefix, key.at, len))
			watch->heard(watch->context, event);
	}
	json_decref(event);
}

/* A line is "put KEY VALUE", "reply JSON", "event JSON", or anything else to let time pass. */
static void play_etcd(struct text script)
{
	for (int i = 0; script.len && i < MAX_ETCD_EVENTS; i++) {
		struct text line = text_cut(&script, '\n'), verb = text_cut(&line, ' ');

		if (text_is(verb, "put")) {
			struct text key = text_cut(&line, ' ');

			gateway_put(key, line);
		} else if (text_is(verb, "reply") || text_is(verb, "event")) {
			gateway_say(text_is(verb, "event"), line);
		} else {
			harness_wait(USEC_PER_SEC);
		}
	}
	harness_command("{\"command\": \"cluster-show\"}");
}

static void fuzz_etcd(const char *argument, struct text body)
{
	struct cluster_config cluster = { { .endpoints = "gateway" }, "/c", CLUSTER_MAX_TTL };

	harness_ops.etcd_open = gateway_open;
	harness_ops.etcd_close = gateway_close;
	harness_ops.etcd_call = harness_ops.etcd_stream = gateway_call;
	harness_ops.etcd_cancel = gateway_cancel;
	harness_ops.etcd_fail = gateway_fail;
	harness_ops.etcd_state = gateway_state;
	harness_run((struct engine_config){ .nr_devs = 1, .cluster = cluster }, play_etcd, body);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct {
		const char *name;
		void (*fuzz)(const char *argument, struct text body);
	} kinds[] = {
		{ "hosts", fuzz_hosts },
		{ "flows", fuzz_flows },
		{ "hostlist", fuzz_hostlist },
		{ "slurm", fuzz_slurm },
		{ "nccl", fuzz_nccl },
		{ "config", fuzz_config },
		{ "key", fuzz_key },
		{ "topology", fuzz_topology },
		{ "pattern", fuzz_pattern },
		{ "pins", fuzz_pins },
		{ "words", fuzz_words },
		{ "stored", fuzz_stored },
		{ "remembered", fuzz_remembered },
		{ "etcd", fuzz_etcd },
		{ "rails", fuzz_rails },
		{ "switches", fuzz_switches },
	};
	struct text body = { (const char *)data, size };
	struct text heading = text_cut(&body, '\n'), kind = text_cut(&heading, ' ');
	char *argument = text_copy(heading);

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (text_is(kind, kinds[i].name))
			kinds[i].fuzz(argument, body);
	free(argument);
	return 0;
}
