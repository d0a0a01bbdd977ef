// SPDX-License-Identifier: GPL-2.0-only
/*
 * Usage: rocemp-cluster URL TOPOLOGY JOBS TTL [CACERT [CERT KEY]]
 *
 * An agent's real session with etcd for each host of a simulated tree. Job J is a shuffled ring of
 * every JOBS-th host from J on. Each line of input is a command:
 *
 *   start HOST, stop HOST           an agent starts or dies; HOST may be "all"
 *   add J, live J, fix J, del J     a job comes, connects QPs that can move or cannot, and goes
 *   ttl SECONDS                     the lease of agents that start from now on
 *   settle SECONDS                  waits until all agents agree, or that long, and prints JSON
 *
 * Times, moves and bytes count from the last "settle".
 */
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "formats/cluster_record.h"
#include "engine/coord/session.h"
#include "linux/io.h"
#include "selftests/unit/cluster_case.h"

#define POLL_GAP (50 * USEC_PER_MSEC)
/* Plans and the summary travel apart, so all must also have been still for this long. */
#define STILL (300 * USEC_PER_MSEC)

/* Each has its own loop: one loop would look at every ready socket for each event. */
struct peer {
	struct linux_io world;
	struct session *session;
	json_int_t bytes; /* until the last "settle" */
};

static struct cluster_config config = { .prefix = CLUSTER_DEFAULT_PREFIX };
static struct rings rings;
static struct peer *peers;
static int poller; /* of the loops */
static uint32_t nr_jobs, nr_moves;
static uint64_t began_at, changed_at;

static void die(const char *why)
{
	fprintf(stderr, "rocemp-cluster: %s\n", why);
	exit(2);
}

/* Its last turn arms its timers. */
static void peer_run(struct peer *peer)
{
	while (sd_event_run(peer->world.loop, 0) > 0)
		;
}

static void peers_run(int msec)
{
	struct epoll_event ready[64];

	for (int i = 0, n = epoll_wait(poller, ready, ARRAY_SIZE(ready), msec); i < n; i++)
		peer_run(ready[i].data.ptr);
}

static void peers_init(void)
{
	struct error err;

	poller = epoll_create1(0);
	peers = xcalloc(rings.topo.nr_endpoints, sizeof(*peers));
	for (struct peer *peer = peers; peer < peers + rings.topo.nr_endpoints; peer++)
		if (linux_io_open(&peer->world, &err) ||
		    epoll_ctl(poller, EPOLL_CTL_ADD, sd_event_get_fd(peer->world.loop),
			      &(struct epoll_event){ EPOLLIN, .data.ptr = peer }))
			die("too many agents for the limit on open files");
}

static void peer_claim(uint32_t host)
{
	struct claim claim;

	if (!peers[host].session)
		return;
	claim = rings_claim(&rings, host);
	cluster_nic_take_claim(session_nic(peers[host].session, 0), &claim, false);
	session_wake(peers[host].session);
}

static void peer_planned(void *context)
{
	uint32_t host = (struct peer *)context - peers;
	struct cluster_nic *nic = session_nic(peers[host].session, 0);
	struct joint_place *places = record_unpack_plan(nic->plan, &nic->claim);

	if (nic->claim.qps.n && nic->claim.qps.at->state != CLAIM_FIXED &&
	    nic->claim.qps.at->path != places->path) {
		nr_moves += rings_follow(&rings, host, places);
		peer_claim(host);
	}
	changed_at = loop_now();
	free(places);
}

static void peer_set_running(uint32_t host, bool running)
{
	struct addr addr = host_addr(host);
	struct error err;

	session_close(peers[host].session);
	peers[host].session = NULL;
	peers[host].bytes = 0;
	if (!running)
		return;
	peers[host].session = session_open(&config, &peers[host].world.io, &addr, 1, peer_planned,
					   &peers[host], &err);
	if (!peers[host].session)
		die(err.text);
	peer_claim(host);
}

static json_int_t number(const json_t *report, const char *object, const char *field)
{
	return json_integer_value(json_object_get(json_object_get(report, object), field));
}

/* Each has the plan for its claim, and has heard that the plan covers all who are running. */
static bool peers_agree(void)
{
	json_int_t nr_nics = 0, nr_qps = 0, nr_fixed = 0;
	bool agree = true;

	for (uint32_t host = 0; host < rings.topo.nr_endpoints; host++) {
		const struct ring_host *ring = &rings.hosts[host];

		if (!peers[host].session)
			continue;
		if (!session_settled(peers[host].session))
			return false;
		nr_nics++;
		nr_qps += ring->job != NO_JOB;
		nr_fixed += ring->job != NO_JOB && ring->state == CLAIM_FIXED;
	}
	for (uint32_t host = 0; agree && host < rings.topo.nr_endpoints; host++) {
		json_t *report = peers[host].session ? session_report(peers[host].session) : NULL;

		agree = !report || (number(report, "plan", "nics") == nr_nics &&
				    number(report, "plan", "qps") == nr_qps &&
				    number(report, "plan", "fixed_qps") == nr_fixed);
		json_decref(report);
	}
	return agree;
}

static void peers_print(bool agreed)
{
	json_t *bytes = json_array(), *leaders = json_array(), *first = NULL, *line;

	for (uint32_t host = 0; host < rings.topo.nr_endpoints; host++) {
		json_t *report = peers[host].session ? session_report(peers[host].session) : NULL;
		json_int_t total = number(report, "counters", "bytes_sent") +
				   number(report, "counters", "bytes_received");

		if (json_is_true(json_object_get(report, "leading")))
			json_array_append_new(leaders,
					      json_pack("{si sI sI}", "host", host, "bytes",
							total - peers[host].bytes, "plan_us",
							number(report, "counters", "plan_us")));
		else if (report)
			json_array_append_new(bytes, json_integer(total - peers[host].bytes));
		peers[host].bytes = total;
		first = first ?: json_incref(report);
		json_decref(report);
	}
	line = json_pack("{sb sf sf si so so so?}", "agreed", agreed, "seconds",
			 (double)(changed_at - began_at) / USEC_PER_SEC, "load",
			 rings_load(&rings, NO_JOB), "moves", nr_moves, "leaders", leaders, "bytes",
			 bytes, "first", first);
	json_dumpf(line, stdout, JSON_COMPACT | JSON_REAL_PRECISION(6));
	json_decref(line);
	putchar('\n');
	fflush(stdout);
	nr_moves = began_at = 0;
}

static void settle(uint64_t patience)
{
	uint64_t deadline = loop_now() + patience, due = 0;

	for (uint32_t host = 0; host < rings.topo.nr_endpoints; host++)
		peer_run(&peers[host]);
	for (uint64_t now = loop_now(); now < deadline; now = loop_now()) {
		if (now >= due) {
			due = now + POLL_GAP;
			if (!peers_agree())
				changed_at = now;
			else if (now > changed_at + STILL)
				break;
		}
		peers_run(POLL_GAP / USEC_PER_MSEC);
	}
	peers_print(peers_agree());
}

static void command_job(const char *verb, uint32_t job)
{
	if (job >= nr_jobs)
		die("no such job");
	if (!strcmp(verb, "add"))
		rings_add(&rings, job, nr_jobs);
	else if (!strcmp(verb, "del"))
		rings_delete(&rings, job);
	else if (!strcmp(verb, "live") || !strcmp(verb, "fix"))
		rings_set_state(&rings, job, *verb == 'l' ? CLAIM_LIVE : CLAIM_FIXED);
	else
		die("unknown command");
	for (uint32_t host = job; host < rings.topo.nr_endpoints; host += nr_jobs)
		peer_claim(host);
}

static void command_run(const char *line)
{
	char verb[8], word[16];
	uint32_t n;

	if (sscanf(line, "%7s %15s", verb, word) != 2)
		die("a command is two words");
	n = strtoul(word, NULL, 10);
	changed_at = loop_now();
	began_at = began_at ?: changed_at;
	if (!strcmp(verb, "settle")) {
		settle(n * USEC_PER_SEC);
	} else if (!strcmp(verb, "ttl")) {
		config.ttl = MAX(n, CLUSTER_MIN_TTL);
	} else if (!strcmp(verb, "start") || !strcmp(verb, "stop")) {
		for (uint32_t host = 0; host < rings.topo.nr_endpoints; host++)
			if (host == n || !strcmp(word, "all"))
				peer_set_running(host, !strcmp(verb, "start"));
	} else {
		command_job(verb, n);
	}
}

/* The agents go on between commands. */
static void commands_run(void)
{
	struct pollfd fds[] = { { STDIN_FILENO, .events = POLLIN }, { poller, .events = POLLIN } };
	char line[64];

	setvbuf(stdin, NULL, _IONBF, 0);
	while (poll(fds, ARRAY_SIZE(fds), -1) > 0) {
		if (!fds[0].revents)
			peers_run(0);
		else if (fgets(line, sizeof(line), stdin))
			command_run(line);
		else
			break;
	}
}

int main(int argc, char **argv)
{
	struct rlimit files;
	struct error err;

	if (argc < 5 || argc == 7 || argc > 8)
		die("usage: rocemp-cluster URL TOPOLOGY JOBS TTL [CACERT [CERT KEY]]");
	config.etcd = (struct etcd_config){ argv[1], argv[5], argc > 6 ? argv[6] : NULL,
					    .key = argc > 6 ? argv[7] : NULL };
	nr_jobs = strtoul(argv[3], NULL, 10);
	config.ttl = strtoul(argv[4], NULL, 10);
	if (rings_init(&rings, argv[2], 1, &err))
		die(err.text);
	if (2 * nr_jobs > rings.topo.nr_endpoints || config.ttl < CLUSTER_MIN_TTL)
		die("give each job two hosts, and leases two seconds");
	if (getrlimit(RLIMIT_NOFILE, &files) ||
	    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max }))
		die("cannot raise the limit on open files");
	peers_init();
	commands_run();
	command_run("stop all");
	for (uint32_t host = 0; host < rings.topo.nr_endpoints; host++) {
		linux_tasks_drain(&peers[host].world.io);
		linux_io_close(&peers[host].world);
	}
	rings_free(&rings);
	free(peers);
	return 0;
}
