// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <string.h>

#include "linux/sys/qp.h"
#include "selftests/load/load.h"

#define CONN_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)
#define CONN_MAX_READS 16

static struct ibv_qp *qp_create(const struct conn *conn)
{
	const struct host *host = conn->src;
	uint32_t depth = MAX(conn->nr_slots, conn->reverse->nr_slots);
	struct ibv_qp_init_attr init = {
		.send_cq = host->cq,
		.recv_cq = host->cq,
		.cap = { .max_send_wr = depth,
			 .max_recv_wr = depth,
			 .max_send_sge = 1,
			 .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};

	return ibv_create_qp(host->pd, &init);
}

/* Connects the end at conn->src. Returns an errno. */
static int conn_connect_end(const struct config *config, const struct conn *conn)
{
	const struct host *host = conn->src, *peer = conn->dst;
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.qp_access_flags = CONN_ACCESS,
		.ah_attr = { .is_global = 1,
			     .port_num = 1,
			     .sl = config->sl,
			     .grh = { .dgid = peer->gid.gid,
				      .sgid_index = host->gid.gid_index,
				      .flow_label = conn->label,
				      .traffic_class = config->tclass,
				      .hop_limit = 64 } },
		.path_mtu = MIN(host->mtu, peer->mtu),
		.dest_qp_num = conn->dst_qp->qp_num,
		.rq_psn = config->psn,
		.sq_psn = config->psn,
		.max_dest_rd_atomic = CONN_MAX_READS,
		.max_rd_atomic = CONN_MAX_READS,
		.min_rnr_timer = 12,
		.timeout = config->ack_timeout,
		.retry_cnt = config->retries,
	};

	return qp_connect(conn->src_qp, &attr);
}

/* Returns an errno. */
static int conn_open_qps(const struct config *config, struct conn *conn)
{
	struct conn *reverse = conn->reverse;

	conn->src_qp = reverse->dst_qp = qp_create(conn);
	conn->dst_qp = reverse->src_qp = qp_create(reverse);
	if (!conn->src_qp || !conn->dst_qp)
		return errno;
	return conn_connect_end(config, conn) ?: conn_connect_end(config, reverse);
}

/* Connects @conn's QPs, and then the idle ones, which nothing refers to again. Returns an errno. */
static int conn_open_with_idle(const struct config *config, struct conn *conn)
{
	int ret = conn_open_qps(config, conn);

	for (uint64_t i = 0; !ret && i < config->idle; i++) {
		struct conn idle = *conn, reverse = *conn->reverse;

		idle.reverse = &reverse;
		reverse.reverse = &idle;
		ret = conn_open_qps(config, &idle);
	}
	return ret;
}

int conn_connect(struct load *load, struct conn *conn)
{
	size_t size = (size_t)conn->nr_slots * conn->slot_size;
	int ret = 0;

	if (!size)
		return 0;
	conn->lengths = xcalloc(conn->nr_slots, sizeof(*conn->lengths));
	conn->slots = ibv_reg_mr(conn->dst->pd, xcalloc(size, 1), size, CONN_ACCESS);
	if (!conn->slots)
		ret = errno;
	else if (!conn->src_qp)
		ret = conn_open_with_idle(&load->config, conn);
	if (!ret)
		return 0;
	return error_set(&load->err, "cannot connect rxe%u to rxe%u: %s", conn->src->number,
			 conn->dst->number, strerror(ret));
}

/* Differs from one QP to the next, and from the slot's last use: stale or stray data shows. */
static uint8_t *message_source(const struct load *load, const struct conn *conn, uint64_t n)
{
	return load->source +
	       (mix64(conn - load->conns.at) % LOAD_NR_OFFSETS + n * 257) % LOAD_NR_OFFSETS;
}

static uint8_t *message_slot(const struct conn *conn, uint64_t n)
{
	return (uint8_t *)conn->slots->addr + n % conn->nr_slots * conn->slot_size;
}

/* Data always goes from src to dst, so it is dst that posts a READ. Returns an errno. */
static int message_post(struct load *load, struct conn *conn, uint32_t length)
{
	struct ibv_sge from = { (uintptr_t)message_source(load, conn, conn->posted), length,
				conn->src->source->lkey };
	struct ibv_sge to = { (uintptr_t)message_slot(conn, conn->posted), length,
			      conn->slots->lkey };
	bool read = load->config.opcode == IBV_WR_RDMA_READ;
	struct ibv_send_wr *bad_send, send = {
		.wr_id = conn - load->conns.at,
		.sg_list = read ? &to : &from,
		.num_sge = 1,
		.opcode = load->config.opcode,
		.wr.rdma = { read ? from.addr : to.addr,
			     read ? conn->src->source->rkey : conn->slots->rkey },
	};
	struct ibv_recv_wr *bad_recv, recv = { .wr_id = send.wr_id, .sg_list = &to, .num_sge = 1 };
	int ret = send.opcode == IBV_WR_SEND ? ibv_post_recv(conn->dst_qp, &recv, &bad_recv) : 0;

	return ret ?: ibv_post_send(read ? conn->dst_qp : conn->src_qp, &send, &bad_send);
}

void conn_post(struct load *load, struct conn *conn, uint64_t depth)
{
	while (!conn->failure && conn->unposted &&
	       conn->posted - conn->completed < MIN(depth, conn->nr_slots)) {
		uint32_t length = MIN(conn->unposted, conn->slot_size);
		int ret = message_post(load, conn, length);

		if (ret)
			conn->failure = strerror(ret);
		conn->lengths[conn->posted++ % conn->nr_slots] = length;
		conn->unposted -= length;
	}
}

void conn_complete(struct load *load, struct conn *conn, const struct ibv_wc *wc)
{
	uint64_t n = conn->completed;
	uint32_t length = conn->lengths[n % conn->nr_slots];

	if (!conn->failure && wc->status != IBV_WC_SUCCESS)
		conn->failure = ibv_wc_status_str(wc->status);
	/*
	 * The data is in place before its ACK leaves, so the sender's completion serves for both.
	 */
	if (conn->failure || wc->opcode == IBV_WC_RECV)
		return;
	if (memcmp(message_slot(conn, n), message_source(load, conn, n), length) != 0)
		conn->corrupt++;
	conn->completed++;
	conn->transfer->done += length;
}
