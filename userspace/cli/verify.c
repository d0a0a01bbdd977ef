// SPDX-License-Identifier: GPL-2.0-only
/*
 * Two QPs write at once. Probes tell which uplink of the leaf a source port takes, and flow labels
 * put the QPs now on one uplink and now on two. Every trial has new QPs and new ports, so a NIC
 * that picks ports in any other way is as likely to collide in either kind.
 */
#include <math.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/resolve.h"
#include "cli/verify_host.h"
#include "cli/verify_report.h"
#include "base/clock.h"
#include "base/number.h"
#include "base/text.h"
#include "base/util.h"
#include "model/roce.h"
#include "linux/trace_uplink.h"

#define NR_FLOWS 2
#define MAX_HOSTS (2 * NR_FLOWS)
/* All of them come out right by chance once in 4,096 times at most. */
#define NR_TRIALS 12
/* A collision costs half; noise on an idle fabric, a few per cent. */
#define CLEAR_RATIO 1.25
/* Among 128 uplinks, so many ports of each flow fail to meet once in 3,000 times. */
#define MAX_UNUSED 32
#define DEFAULT_MS 1000
#define MIN_MS 100
#define NR_QUERIES 101

struct test_flow {
	struct verify_host *from, *to;
	struct uplink unused[MAX_UNUSED];
	size_t nr_unused, nr_drawn;
};

/* Mbit/s, on one link and on two. */
struct rates {
	double least[2], most[2];
};

struct test {
	const char *dev, *leader;
	bool reports;
	uint64_t ms, traffic_class;
	struct verify_host hosts[MAX_HOSTS]; /* this one first */
	size_t nr_hosts;
	struct test_flow flows[NR_FLOWS];
	struct uplink ways[NR_FLOWS]; /* of the latest trial */
	struct rates rates;
	json_t *page; /* with --report */
};

#define NO_RATES ((struct rates){ .least = { INFINITY, INFINITY } })
#define test_note(test, ...) verify_report_add((test)->page, &(test)->hosts->nic, __VA_ARGS__)

static bool rates_follow_links(const struct rates *rates)
{
	return rates->least[1] >= CLEAR_RATIO * rates->most[0];
}

static bool rates_vary(const struct rates *rates)
{
	return fmax(rates->most[0], rates->most[1]) >=
	       CLEAR_RATIO * fmin(rates->least[0], rates->least[1]);
}

static json_t *host_call(struct verify_host *host, json_t *request, struct error *err)
{
	verify_host_ask(host, request);
	return verify_host_reply(host, err);
}

static int flow_draw_port(struct test_flow *flow, struct error *err)
{
	json_t *found = host_call(
		flow->from,
		json_pack("{ss so}", "do", "uplink", "peer", addr_json(&flow->to->addr)), err);
	struct uplink *uplink = &flow->unused[flow->nr_unused];

	if (!found)
		return -1;
	flow->nr_drawn++;
	uplink->port = json_integer_value(json_object_get(found, "port"));
	flow->nr_unused += addr_from_json(&uplink->hop, json_object_get(found, "hop"));
	json_decref(found);
	return uplink == &flow->unused[flow->nr_unused] ?
		       error_set(err, "the reply of %s is malformed", addr_str(&flow->from->addr)) :
		       0;
}

static bool flows_take_ports(struct test_flow *a, struct test_flow *b, bool apart,
			     struct uplink taken[NR_FLOWS])
{
	for (size_t i = 0; i < a->nr_unused; i++) {
		for (size_t j = 0; j < b->nr_unused; j++) {
			if (addr_equal(&a->unused[i].hop, &b->unused[j].hop) == apart)
				continue;
			taken[0] = a->unused[i];
			taken[1] = b->unused[j];
			a->unused[i] = a->unused[--a->nr_unused];
			b->unused[j] = b->unused[--b->nr_unused];
			return true;
		}
	}
	return false;
}

static int test_place(struct test *test, bool apart, struct uplink ways[NR_FLOWS],
		      struct error *err)
{
	struct test_flow *a = &test->flows[0], *b = &test->flows[1];

	while (!flows_take_ports(a, b, apart, ways)) {
		if (b->nr_unused < MAX_UNUSED) {
			if (flow_draw_port(a, err) || flow_draw_port(b, err))
				return -1;
		} else if (apart) {
			return error_set(err, "every port takes one uplink; see 'rocemp doctor %s'",
					 addr_str(&a->to->addr));
		} else {
			return error_set(err,
					 "%s and %s share no uplink; take a neighbour under the "
					 "same leaf",
					 addr_str(&a->from->addr), addr_str(&b->from->addr));
		}
	}
	return 0;
}

static int test_connect_end(const struct test *test, struct verify_host *host, json_t *from,
			    json_t *to, uint32_t label, struct error *err)
{
	json_t *done =
		host_call(host,
			  json_pack("{ss sO sO si si}", "do", "connect", "from", from, "to", to,
				    "label", (int)label, "traffic_class", (int)test->traffic_class),
			  err);

	json_decref(done);
	return done ? 0 : -1;
}

static int test_connect(const struct test *test, const struct test_flow *flow, uint32_t label,
			struct error *err)
{
	json_t *from = host_call(flow->from, json_pack("{ss}", "do", "add"), err);
	json_t *to = from ? host_call(flow->to, json_pack("{ss}", "do", "add"), err) : NULL;
	bool failed = !to || test_connect_end(test, flow->to, to, from, 0, err) ||
		      test_connect_end(test, flow->from, from, to, label, err);

	json_decref(from);
	json_decref(to);
	return failed ? -1 : 0;
}

static int test_measure(struct test *test, double *mbit, struct error *err)
{
	size_t nr_senders = test->flows[0].from == test->flows[1].from ? 1 : NR_FLOWS;

	*mbit = 0;
	for (size_t i = 0; i < nr_senders; i++)
		verify_host_ask(test->flows[i].from,
				json_pack("{ss si}", "do", "run", "ms", (int)test->ms));
	for (size_t i = 0; i < nr_senders; i++) {
		json_t *rate = verify_host_reply(test->flows[i].from, err);

		if (!rate)
			return -1;
		*mbit += json_number_value(rate);
		json_decref(rate);
	}
	return 0;
}

static void test_record(struct test *test, const char *placed_by, bool apart, double mbit)
{
	test->rates.least[apart] = fmin(test->rates.least[apart], mbit);
	test->rates.most[apart] = fmax(test->rates.most[apart], mbit);
	if (test->page)
		json_array_append_new(json_object_get(test->page, "trials"),
				      json_pack("{ss si sf}", "placed_by", placed_by, "links",
						1 + apart, "mbit", round(100 * mbit) / 100));
}

static int test_try(struct test *test, bool apart, json_t *trials, struct error *err)
{
	struct uplink *ways = test->ways;
	uint32_t labels[NR_FLOWS];
	double mbit;

	if (test_place(test, apart, ways, err))
		return -1;
	for (size_t i = 0; i < NR_FLOWS; i++) {
		labels[i] = roce_port_to_label(ways[i].port);
		if (test_connect(test, &test->flows[i], labels[i], err))
			return -1;
	}
	if (test_measure(test, &mbit, err))
		return -1;
	test_record(test, "label", apart, mbit);
	json_array_append_new(trials, json_pack("{si s[ii] s[oo] sf}", "links", 1 + apart, "labels",
						(int)labels[0], (int)labels[1], "uplinks",
						addr_json(&ways[0].hop), addr_json(&ways[1].hop),
						"mbit", round(100 * mbit) / 100));
	return 0;
}

static const char *test_judge(const struct test *test, const char **why)
{
	if (rates_follow_links(&test->rates)) {
		*why = "the label steers a QP: two links carried more than one in every trial";
		return "yes";
	}
	if (rates_vary(&test->rates)) {
		*why = "the rate changes, but not with the labels; unless other traffic was running, "
		       "the NIC ignores them or the switches hash more than the port: 'rocemp "
		       "doctor PEER' tells which";
		return "no";
	}
	*why = test->nr_hosts < MAX_HOSTS ?
		       "all trials were alike, as they must be unless this NIC outruns an uplink; "
		       "add a neighbour and a second peer" :
		       "all trials were alike: the NICs ignore the labels, or two of them do not "
		       "fill an uplink";
	return "unknown";
}

/* Takes @trials, and gives the exit status. */
static int test_report(const struct test *test, const struct cli *cli, json_t *trials)
{
	static const struct column columns[] = { { "LINKS", "links" },
						 { "LABELS", "labels" },
						 { "UPLINKS", "uplinks" },
						 { "MBIT/S", "mbit" },
						 {} };
	const char *why, *verdict = test_judge(test, &why);
	json_t *report = json_pack("{ss ss ss ss so}", "dev", test->hosts[0].nic.name, "rdma_dev",
				   test->hosts[0].nic.rdma_name, "verdict", verdict, "reason", why,
				   "trials", trials);

	output(cli, cli->json ? report : trials, columns);
	if (!cli->json)
		printf("\n%s: %s\n", verdict, why);
	json_decref(report);
	return strcmp(verdict, "yes") != 0;
}

static int u64_compare(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* The agent takes a QP whose PSN stands still for idle. */
static void test_psns(struct test *test)
{
	struct transfer *transfer = test->hosts->transfer;
	uint64_t ns[NR_QUERIES], median;
	uint32_t before, after;
	struct error err;
	double mbit;
	int ret = transfer_read_psn(transfer, &before, ns, &err) ?: test_measure(test, &mbit, &err);

	for (size_t i = 0; !ret && i < NR_QUERIES; i++)
		ret = transfer_read_psn(transfer, &after, &ns[i], &err);
	if (ret) {
		test_note(test, "PSNs move", "unknown", "%s", err.text);
		return;
	}
	test_note(test, "PSNs move", before == after ? "no" : "yes",
		  "the PSN went from %u to %u while the QP sent", before, after);
	qsort(ns, NR_QUERIES, sizeof(*ns), u64_compare);
	median = ns[NR_QUERIES / 2];
	test_note(test, "a query's cost", "measured",
		  "a median of %.1f us, and at most %.1f us in %d", (double)median / NSEC_PER_USEC,
		  (double)ns[NR_QUERIES - 1] / NSEC_PER_USEC, NR_QUERIES);
}

/* Finds a new port for the first flow, which takes the second one's uplink or does not. */
static int test_place_again(struct test *test, bool apart, struct error *err)
{
	struct test_flow *flow = test->flows;

	for (int i = 0; i < MAX_UNUSED * MAX_UNUSED; i++) {
		flow->nr_unused = 0;
		if (flow_draw_port(flow, err))
			return -1;
		test->ways[0] = flow->unused[0];
		if (addr_equal(&test->ways[0].hop, &test->ways[1].hop) != apart)
			return 0;
	}
	return error_set(err, "no port takes the uplink that is needed");
}

/* The last trial's QPs stay connected, and the first is moved onto the second's uplink and off it.
 */
static void test_moves(struct test *test)
{
	const char *check = "a live move works";
	struct error err;
	int ret = 0;

	test->rates = NO_RATES;
	for (int i = 0; !ret && i < NR_TRIALS; i++) {
		double mbit;

		ret = test_place_again(test, i % 2, &err) ||
		      transfer_move(test->hosts->transfer, test->ways[0].port, &err) ||
		      test_measure(test, &mbit, &err);
		if (!ret)
			test_record(test, "move", i % 2, mbit);
	}
	if (ret)
		test_note(test, check, "unknown", "%s", err.text);
	else if (rates_follow_links(&test->rates))
		test_note(test, check, "yes", "two links carried more than one after every move");
	else
		test_note(test, check, "no",
			  "the module accepted each move, but the rate did not follow");
}

/* @ret is that of the trials. A failure goes on the page, and not beside it. Gives the exit status.
 */
static int test_fill_page(struct test *test, struct cli *cli, int ret)
{
	const char *why = cli->err.text, *verdict = ret ? "unknown" : test_judge(test, &why);
	bool steers = !strcmp(verdict, "yes");

	if (test->flows->nr_drawn)
		test_note(test, "traces leave the NIC", "yes", "switches answered for %zu ports",
			  test->flows->nr_drawn);
	else
		test_note(test, "traces leave the NIC", "unknown", "%s", why);
	test_note(test, "the port follows the label", verdict, "%s", why);
	if (!ret)
		test_psns(test);
	if (steers)
		test_moves(test);
	else
		test_note(test, "a live move works", "unknown", "the test needs labels that steer");
	verify_report_print(cli, test->page);
	return !steers;
}

static int test_run(struct test *test, struct cli *cli)
{
	struct verify_host *hosts = test->hosts, *second = test->nr_hosts > 2 ? hosts + 2 : hosts;
	json_t *trials = json_array();
	struct progress progress = {};
	int ret = 0;

	test->flows[0] = (struct test_flow){ .from = hosts, .to = hosts + 1 };
	test->flows[1] = (struct test_flow){ .from = second, .to = second + 1 };
	test->rates = NO_RATES;
	for (int i = 0; !ret && i < NR_TRIALS; i++) {
		progress_wait(&progress, "trial %d of %d", i + 1, NR_TRIALS);
		ret = test_try(test, i % 2, trials, &cli->err);
	}
	progress_end(&progress);
	if (!ret && !test->page)
		return test_report(test, cli, trials);
	json_decref(trials);
	return test->page ? test_fill_page(test, cli, ret) : -1;
}

static int test_resolve(struct addr *addrs, char *const *names, size_t n, struct error *err)
{
	for (size_t i = 0; i < n; i++) {
		if (resolve_host(&addrs[i], names[i], i ? addr_family(addrs) : AF_UNSPEC, err))
			return -1;
		if (!addr_is_routable(&addrs[i]) || addr_family(&addrs[i]) != addr_family(addrs))
			return error_set(err,
					 "cannot use %s; give routable addresses of one family",
					 addr_str(&addrs[i]));
		for (size_t j = 0; j < i; j++)
			if (addr_equal(&addrs[i], &addrs[j]))
				return error_set(err,
						 "%s is named twice; the test needs four hosts",
						 addr_str(&addrs[i]));
	}
	return 0;
}

static int test_lead(struct test *test, struct cli *cli, char *const *names, size_t n)
{
	struct addr addrs[MAX_HOSTS - 1];

	if (n != 1 && n != ARRAY_SIZE(addrs))
		return error_set(&cli->err,
				 "give PEER, or PEER NEIGHBOUR PEER2; see 'rocemp verify help'");
	if (test_resolve(addrs, names, n, &cli->err) ||
	    verify_host_open(test->hosts, cli, test->dev, addrs))
		return -1;
	test->nr_hosts = 1 + n;
	for (size_t i = 0; i < n; i++)
		if (verify_host_connect(&test->hosts[1 + i], test->hosts, &addrs[i], &cli->err))
			return -1;
	test->page = test->reports ? verify_report_new(&test->hosts->nic) : NULL;
	return test_run(test, cli);
}

static int test_serve(struct test *test, struct cli *cli)
{
	struct addr leader;

	if (resolve_host(&leader, test->leader, AF_UNSPEC, &cli->err) ||
	    verify_host_open(test->hosts, cli, test->dev, &leader))
		return -1;
	fprintf(stderr, "%s: waiting for %s\n", test->hosts->nic.name, addr_str(&leader));
	return verify_host_serve(test->hosts, &leader, &cli->err);
}

static int verify_option(struct test *test, int option, struct error *err)
{
	switch (option) {
	case 'd':
		test->dev = optarg;
		return 0;
	case 's':
		test->leader = optarg;
		return 0;
	case 'r':
		test->reports = true;
		return 0;
	case 'm':
		return number_parse(&test->ms, optarg, MIN_MS, VERIFY_MAX_MS, "--duration-ms", err);
	case 't':
		return number_parse(&test->traffic_class, optarg, 0, UINT8_MAX, "--traffic-class",
				    err);
	default:
		return -1;
	}
}

static int verify_run(struct cli *cli, int argc, char **argv)
{
	static const struct option options[] = {
		{ "dev", required_argument, NULL, 'd' },
		{ "serve", required_argument, NULL, 's' },
		{ "report", no_argument, NULL, 'r' },
		{ "duration-ms", required_argument, NULL, 'm' },
		{ "traffic-class", required_argument, NULL, 't' },
		{},
	};
	struct test test = { .ms = DEFAULT_MS };
	int ret;

	for (int option; (option = cli_option(cli, argc, argv, options)) != -1;)
		if (verify_option(&test, option, &cli->err))
			return -1;
	if (test.leader)
		ret = cli_no_more(cli, argc, argv, optind) ?: test_serve(&test, cli);
	else
		ret = test_lead(&test, cli, argv + optind, argc - optind);
	for (size_t i = 0; i < ARRAY_SIZE(test.hosts); i++)
		verify_host_close(&test.hosts[i]);
	json_decref(test.page);
	return ret;
}

const struct command verify_command = {
	.name = "verify",
	.summary = "test with real QPs that a flow label steers them",
	.help = "Usage: rocemp verify PEER [NEIGHBOUR PEER2] [OPTION...]\n"
		"       rocemp verify --serve HOST [--dev IFNAME]\n\n"
		"Two QPs write at full speed, with labels that put them on one uplink of this host's\n"
		"leaf, and then on two. Exits 0 if two links carry more in each of 12 trials. Run it\n"
		"as root, on an idle fabric. It needs neither the agent nor the module.\n\n"
		"One QP goes from here to PEER, under another leaf. So does the other, which will do\n"
		"if this NIC is faster than an uplink. If not, the other goes from NEIGHBOUR, under\n"
		"this host's leaf, to PEER2, under another.\n\n"
		"  --serve HOST       on each of those hosts: take part in one test that HOST runs\n"
		"  --report           also test PSNs and, with the module, a live move; print a page\n"
		"                     that names no address, for a bug report\n"
		"  --dev IFNAME       the device (default: that of the route to PEER or HOST)\n"
		"  --duration-ms N    of each trial (default 1000)\n"
		"  --traffic-class N  of the QPs, as in NCCL_IB_TC (default 0)\n",
	.run = verify_run,
};
