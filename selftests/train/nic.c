// SPDX-License-Identifier: GPL-2.0-only
/* A rank's verbs objects, which live until it exits. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "linux/sys/qp.h"
#include "selftests/train/train.h"

#define MAX_GIDS 64
#define NR_CQES 32767
/* NCCL asks for 7, which rxe takes to mean for ever. */
#define RETRIES 6

static void *need(const struct rank *rank, void *object, const char *what)
{
	if (!object)
		err(EXIT_UNSTARTED, "rank %u cannot %s", rank->number, what);
	return object;
}

static bool gid_suits(const struct ibv_gid_entry *entry, bool ipv6)
{
	struct in6_addr address;

	memcpy(&address, entry->gid.raw, sizeof(address));
	return entry->gid_type == IBV_GID_TYPE_ROCE_V2 && !IN6_IS_ADDR_LINKLOCAL(&address) &&
	       !IN6_IS_ADDR_V4MAPPED(&address) == ipv6;
}

static void nic_enter_netns(const struct rank *rank)
{
	char *path = xasprintf("%s/%u", rank->job->config.netns, rank->job->hosts.at[rank->number]);

	if (setns(open(path, O_RDONLY | O_CLOEXEC), CLONE_NEWNET))
		err(EXIT_UNSTARTED, "cannot enter %s", path);
	free(path);
}

static void nic_find(struct rank *rank)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_gid_entry gids[MAX_GIDS];
	ssize_t nr_gids = 0;
	char name[16];

	snprintf(name, sizeof(name), "rxe%u", rank->job->hosts.at[rank->number]);
	for (struct ibv_device **device = devices; device && *device; device++)
		if (!strcmp(ibv_get_device_name(*device), name))
			rank->verbs = need(rank, ibv_open_device(*device), "open its device");
	if (rank->verbs)
		nr_gids = ibv_query_gid_table(rank->verbs, gids, ARRAY_SIZE(gids), 0);
	for (ssize_t i = 0; i < nr_gids; i++) {
		rank->gid = gids[i];
		if (gid_suits(&rank->gid, rank->job->config.ipv6))
			return;
	}
	errx(EXIT_UNSTARTED, "there is no %s with a routable GID; check --ipv6 and 'rdma link'",
	     name);
}

struct ibv_mr *nic_buffer(const struct rank *rank, size_t size)
{
	return need(rank,
		    ibv_reg_mr(rank->pd, xcalloc(size, 1), size,
			       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
		    "register memory");
}

struct ibv_qp *nic_qp_create(const struct rank *rank)
{
	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_RC,
		.cap = { QUEUE_DEPTH, QUEUE_DEPTH, 1, 1, 0 },
		.send_cq = rank->cq,
		.recv_cq = rank->cq,
		.sq_sig_all = 1,
	};

	return need(rank, ibv_create_qp(rank->pd, &init), "create a QP");
}

void nic_qp_connect(const struct rank *rank, struct ibv_qp *qp, const union ibv_gid *gid,
		    uint32_t qpn, unsigned int access)
{
	const struct config *config = &rank->job->config;
	struct ibv_qp_attr attr = {
		.qp_access_flags = access,
		.port_num = 1,
		.path_mtu = rank->mtu,
		.dest_qp_num = qpn,
		.timeout = config->ack_timeout,
		.retry_cnt = RETRIES,
		.rnr_retry = 7,
		.min_rnr_timer = 12,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.ah_attr = { .is_global = 1, .port_num = 1 },
	};

	attr.ah_attr.grh = (struct ibv_global_route){
		.dgid = *gid,
		.sgid_index = rank->gid.gid_index,
		.hop_limit = 255,
		.traffic_class = config->tclass,
	};
	errno = qp_connect(qp, &attr);
	if (errno)
		err(EXIT_UNSTARTED, "rank %u cannot connect a QP", rank->number);
}

void nic_open(struct rank *rank)
{
	size_t size = rank->job->config.message + NR_OFFSETS;
	struct ibv_port_attr port;
	struct ibv_qp *flush;
	uint64_t seed = 1;

	if (rank->job->config.netns)
		nic_enter_netns(rank);
	nic_find(rank);
	errno = ibv_query_port(rank->verbs, 1, &port);
	if (errno)
		err(EXIT_UNSTARTED, "rank %u cannot query its port", rank->number);
	rank->mtu = port.active_mtu;
	rank->pd = need(rank, ibv_alloc_pd(rank->verbs), "allocate a PD");
	rank->channel = need(rank, ibv_create_comp_channel(rank->verbs), "create a channel");
	rank->cq = need(rank, ibv_create_cq(rank->verbs, NR_CQES, NULL, rank->channel, 0),
			"create a CQ");
	ibv_req_notify_cq(rank->cq, 0);
	rank->source = nic_buffer(rank, size);
	for (size_t i = 0; i < size; i++)
		((uint8_t *)rank->source->addr)[i] = rng_next(&seed);
	/* NCCL flushes a GPU's memory through a QP to itself, which never reaches the wire. */
	flush = nic_qp_create(rank);
	nic_qp_connect(rank, flush, &rank->gid.gid, flush->qp_num, IBV_ACCESS_REMOTE_READ);
}

bool nic_wait(const struct rank *rank, struct ibv_wc *wc)
{
	struct pollfd events = { .fd = rank->channel->fd, .events = POLLIN };
	struct ibv_cq *cq;
	void *context;

	while (ibv_poll_cq(rank->cq, 1, wc) != 1) {
		if (poll(&events, 1, (int)(rank->job->config.timeout * 1000)) != 1 ||
		    ibv_get_cq_event(rank->channel, &cq, &context))
			return false;
		ibv_ack_cq_events(cq, 1);
		ibv_req_notify_cq(cq, 0);
	}
	return true;
}
