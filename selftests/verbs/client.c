// SPDX-License-Identifier: GPL-2.0-only
/* A verbs program on the stand-in device, which a test drives line by line. */
#include <dirent.h>
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/addr.h"
#include "base/util.h"
#include "model/roce.h"
#include "selftests/verbs/standin.h"

#define MAX_QPS 4096
#define OWN_LABEL 0x123
#define RTR_MASK (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define STRESS_THREADS 4
#define STRESS_QPN 1000

/*
 * ThreadSanitizer lets no child start a thread, so there a child's QP is one that is not steered.
 */
#ifdef __SANITIZE_THREAD__
#define CHILD_GID_INDEX 0
#else
#define CHILD_GID_INDEX 1
#endif

static const char usage[] =
	"Usage: client [PROVIDER]\n"
	"Each line of input is a word and a number, and prints one line.\n"
	"  connect|connect-v1|destroy|reset|touch QPN\n"
	"  atomics|ece 0|1               whether later QPs allow atomics, or ask for ECE options\n"
	"  send|receive|stick|rest QPN   what its traffic does\n"
	"  show QPN                      STATE PORT PAUSES\n"
	"  await QPN                     returns after it has been queried 20 more times\n"
	"  peer N                        later QPs go to 192.0.2.N\n"
	"  many N                        connects QPs 1 to N\n"
	"  stress N                      threads connect, query and destroy QPs until N have moved\n"
	"  fork 0                        leaves a child that has done the same with one QP\n"
	"  close|threads 0\n";

static char peer[INET_ADDRSTRLEN] = "192.0.2.2";
static bool allows_atomics, asks_ece;
static struct standin_context context;
static struct standin_qp *qps[MAX_QPS];
static atomic_int moves_wanted;

static void qp_modify(struct standin_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state,
		      int mask)
{
	attr->qp_state = state;
	errno = EDOM;
	if (ibv_modify_qp(&qp->qp, attr, IBV_QP_STATE | mask) || errno != EDOM)
		err(1, "QP %u did not go to state %d, or errno changed", qp->qp.qp_num, state);
}

static struct standin_qp *qp_connect(uint32_t qpn, uint8_t gid_index)
{
	struct standin_qp *qp = calloc(1, sizeof(*qp));
	struct ibv_qp_attr attr = {
		.qp_access_flags = IBV_ACCESS_REMOTE_READ,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qpn,
		.ah_attr.is_global = 1,
		.ah_attr.grh = { .sgid_index = gid_index, .flow_label = OWN_LABEL },
	};
	struct ibv_ece ece = {};

	if (!qp)
		err(1, "no memory");
	qp->qp = (struct ibv_qp){ .context = &context.verbs, .qp_num = qpn, .qp_type = IBV_QPT_RC };
	addr_parse((struct addr *)&attr.ah_attr.grh.dgid, peer);
	if (allows_atomics)
		attr.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
	qp_modify(qp, &attr, IBV_QPS_INIT, IBV_QP_ACCESS_FLAGS);
	if (asks_ece && (ibv_query_ece(&qp->qp, &ece) || ece.vendor_id != qpn))
		errx(1, "the driver's ECE options did not come through");
	qp_modify(qp, &attr, IBV_QPS_RTR, RTR_MASK);
	qp_modify(qp, &attr, IBV_QPS_RTS, IBV_QP_SQ_PSN);
	if (attr.ah_attr.grh.flow_label != OWN_LABEL)
		errx(1, "the program's attributes were overwritten");
	return qp;
}

/* Gives its port. */
static uint16_t qp_query(struct standin_qp *qp, enum ibv_qp_state *state)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (ibv_query_qp(&qp->qp, &attr, IBV_QP_STATE | IBV_QP_AV, &init))
		errx(1, "cannot query a QP");
	*state = attr.qp_state;
	return context.ignores_labels ? qp->port : roce_label_to_port(attr.ah_attr.grh.flow_label);
}

/* It is destroyed after a varying time: before, during or after a move. */
static bool qp_live(uint32_t qpn, uint8_t gid_index, uint64_t *seed)
{
	struct standin_qp *qp = qp_connect(qpn, gid_index);
	enum ibv_qp_state state;
	uint16_t first = qp_query(qp, &state), last = first;

	for (uint32_t left = rng_below(seed, 40); left && state == IBV_QPS_RTS; left--) {
		usleep(500);
		if (!rng_below(seed, 16))
			qp_modify(qp, &(struct ibv_qp_attr){}, IBV_QPS_RTS, 0);
		last = qp_query(qp, &state);
	}
	if (state != IBV_QPS_RTS)
		errx(1, "the program saw state %d", state);
	ibv_destroy_qp(&qp->qp);
	return first != last;
}

static void *stress_thread(void *number)
{
	uint64_t seed = *(uint32_t *)number;

	while (moves_wanted > 0)
		moves_wanted -= qp_live(*(uint32_t *)number, 1, &seed);
	return NULL;
}

static pid_t child_start(uint32_t qpn, bool stays)
{
	pid_t pid = fork();

	if (pid)
		return pid;
	qp_live(qpn, CHILD_GID_INDEX, &(uint64_t){ qpn });
	if (stays)
		pause();
	_exit(0);
}

static void stress(int moves)
{
	pthread_t threads[STRESS_THREADS];
	uint32_t qpns[STRESS_THREADS];
	int status;

	moves_wanted = moves;
	for (int i = 0; i < STRESS_THREADS; i++) {
		qpns[i] = STRESS_QPN + i;
		pthread_create(&threads[i], NULL, stress_thread, &qpns[i]);
	}
	do {
		if (waitpid(child_start(STRESS_QPN + STRESS_THREADS, false), &status, 0) < 0 ||
		    status)
			errx(1, "a child failed");
	} while (moves_wanted > 0);
	for (int i = 0; i < STRESS_THREADS; i++)
		pthread_join(threads[i], NULL);
}

static int count_threads(void)
{
	DIR *dir = opendir("/proc/self/task");
	int n = 0;

	if (!dir)
		err(1, "cannot count threads");
	for (const struct dirent *entry; (entry = readdir(dir));)
		n += *entry->d_name != '.';
	closedir(dir);
	return n;
}

static bool run_on_qp(const char *word, struct standin_qp *qp)
{
	enum ibv_qp_state state;

	if (!strcmp(word, "show")) {
		uint16_t port = qp_query(qp, &state);

		printf("%s %u %u", state == IBV_QPS_RTS ? "RTS" : "other", port, qp->nr_pauses);
	} else if (!strcmp(word, "await")) {
		for (unsigned int end = qp->nr_queries + 20; qp->nr_queries < end;)
			usleep(1000);
	} else if (!strcmp(word, "destroy")) {
		ibv_destroy_qp(&qp->qp);
	} else if (!strcmp(word, "reset") || !strcmp(word, "touch")) {
		qp_modify(qp, &(struct ibv_qp_attr){}, *word == 'r' ? IBV_QPS_RESET : IBV_QPS_RTS,
			  0);
	} else {
		qp->stuck = !strcmp(word, "stick");
		qp->sending = qp->stuck || !strcmp(word, "send");
		qp->receiving = !strcmp(word, "receive");
		return qp->sending || qp->receiving || !strcmp(word, "rest");
	}
	return true;
}

static bool run(const char *word, uint32_t n)
{
	if (!strncmp(word, "connect", strlen("connect")))
		qps[n] = qp_connect(n, !strchr(word, '-'));
	else if (!strcmp(word, "many"))
		for (uint32_t i = 1; i <= n; i++)
			qps[i] = qp_connect(i, 1);
	else if (!strcmp(word, "peer"))
		snprintf(peer, sizeof(peer), "192.0.2.%u", n);
	else if (!strcmp(word, "atomics"))
		allows_atomics = n;
	else if (!strcmp(word, "ece"))
		asks_ece = n;
	else if (!strcmp(word, "stress"))
		stress((int)n);
	else if (!strcmp(word, "fork"))
		printf("%d", child_start(STRESS_QPN, true));
	else if (!strcmp(word, "close"))
		ibv_close_device(&context.verbs);
	else if (!strcmp(word, "threads"))
		printf("%d", count_threads());
	else
		return qps[n] && run_on_qp(word, qps[n]);
	return true;
}

/* As libibverbs loads a provider, whose symbols are then not global. */
static void provider_load(const char *path)
{
	void *provider = dlopen(path, RTLD_NOW);
	typeof(standin_open) *claim;

	if (!provider)
		errx(2, "%s", dlerror());
	claim = dlsym(provider, "standin_open");
	if (claim)
		claim(&context);
}

int main(int argc, char **argv)
{
	char line[64];

	if (argc > 1)
		provider_load(argv[1]);
	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line, *word = strsep(&rest, " ");

		if (!rest || !run(word, strtoul(rest, NULL, 10) % MAX_QPS))
			errx(2, "%s", usage);
		putchar('\n');
		fflush(stdout);
	}
	return 0;
}
