// SPDX-License-Identifier: GPL-2.0-only
/* The first line is "KIND [ARGUMENT]", and the rest is a file of that kind. */
#include <resolv.h>

#include "engine/coord/leader.h"
#include "cli/plan_input.h"
#include "formats/config.h"
#include "formats/hostlist.h"
#include "formats/key_file.h"
#include "formats/hosts.h"
#include "formats/nccl.h"
#include "base/size.h"
#include "model/pattern.h"
#include "selftests/fuzz/stage.h"

#define PINS_TREE "xgft(2;2,4;1,2;1,2)"

WRAP(etcd_call);
WRAP(etcd_stream);
WRAP(etcd_cancel);
WRAP(etcd_fail);

struct listener {
	etcd_heard_t *heard;
	void *context;
};

static struct listener call, watch;
static struct error err;

static const char *as_file(struct text body)
{
	return stage_file("input", body);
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

static void play_stored(struct agent *agent, struct text script)
{
	if (!agent->jobs.n)
		return;
	stage_wait(1);
	stage_trace(agent);
	stage_wait(USEC_PER_SEC);
	stage_report();
}

static void fuzz_stored(const char *argument, struct text body)
{
	stage_file("job.input.json", body);
	stage_run(2, false, play_stored, body);
}

void __wrap_etcd_call(struct etcd *etcd, const char *path, json_t *request, etcd_heard_t *heard,
		      void *context)
{
	call = (struct listener){ heard, context };
	json_decref(request);
}

void __wrap_etcd_stream(struct etcd *etcd, const char *path, json_t *request, etcd_heard_t *heard,
			void *context)
{
	watch = (struct listener){ heard, context };
	json_decref(request);
}

void __wrap_etcd_cancel(struct etcd *etcd, const void *context)
{
}

void __wrap_etcd_fail(struct etcd *etcd, const char *why)
{
	call = watch = (struct listener){};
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

/* Takes @reply. */
static void etcd_say(struct listener listener, json_t *reply)
{
	if (listener.heard && reply)
		listener.heard(listener.context, reply);
	json_decref(reply);
}

/* A line is "put KEY VALUE", "reply JSON", "event JSON", or anything else to let time pass. */
static void play_etcd(struct agent *agent, struct text script)
{
	struct leader *leader =
		leader_open(&(struct leader_config){ NULL, agent->loop, "", "leader", 1 });

	while (script.len) {
		struct text line = text_cut(&script, '\n'), verb = text_cut(&line, ' ');
		struct listener last = call;

		if (text_is(verb, "put")) {
			json_t *key = base64_json(text_cut(&line, ' '));

			etcd_say(watch, json_pack("{s[{s{so so ss ss}}]}", "events", "kv", "key",
						  key, "value", base64_json(line), "lease", "1",
						  "mod_revision", "1"));
		} else if (text_is(verb, "reply")) {
			call = (struct listener){};
			etcd_say(last, json_loadb(line.at, line.len, 0, NULL));
		} else if (text_is(verb, "event")) {
			etcd_say(watch, json_loadb(line.at, line.len, 0, NULL));
		} else {
			stage_wait(USEC_PER_SEC);
		}
	}
	leader_close(leader);
	call = watch = (struct listener){};
}

static void fuzz_etcd(const char *argument, struct text body)
{
	stage_run(1, false, play_etcd, body);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct {
		const char *name;
		void (*fuzz)(const char *argument, struct text body);
	} kinds[] = {
		{ "hosts", fuzz_hosts },       { "flows", fuzz_flows },
		{ "hostlist", fuzz_hostlist }, { "slurm", fuzz_slurm },
		{ "nccl", fuzz_nccl },	       { "config", fuzz_config },
		{ "key", fuzz_key },	       { "topology", fuzz_topology },
		{ "pattern", fuzz_pattern },   { "pins", fuzz_pins },
		{ "words", fuzz_words },       { "stored", fuzz_stored },
		{ "etcd", fuzz_etcd },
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
