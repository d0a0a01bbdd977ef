// SPDX-License-Identifier: GPL-2.0-only
#include "linux/transfer.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <time.h>

#include "actuators/label/module.h"
#include "linux/psn.h"
#include "linux/sys/qp.h"
#include "base/util.h"
#include "linux/nic.h"

#define DEPTH 8
/* A message is this share of what its QP has sent, so the same run suits any speed. */
#define MESSAGE_SHARE 64
#define MESSAGE_MIN 4096
#define MESSAGE_MAX (4 << 20)
/* This share of a run is not counted: the senders start apart, and with small messages. */
#define WARM_UP_SHARE 4

/* About a second, which outlasts any queue that these QPs build. */
#define ACK_TIMEOUT 18
#define RETRIES 4
#define STALL_MS 30000

#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

struct sender {
	struct ibv_qp *qp;
	struct transfer_end to;
	uint32_t sizes[DEPTH];
	uint64_t posted, completed, bytes;
};

struct transfer {
	const struct nic *nic;
	struct psn_reader *psns;
	struct ibv_context *verbs;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	void *buffer;
	struct addr local;
	uint8_t port, gid_index;
	enum ibv_mtu mtu;
	struct ibv_qp *qps[TRANSFER_MAX_QPS];
	struct sender senders[TRANSFER_MAX_SENDERS];
	size_t nr_qps, nr_senders;
	bool has_run; /* so the next sender replaces these */
};

/* What had arrived at some time. */
struct reading {
	uint64_t at, bytes;
};

/* Gives an errno. */
static int transfer_set_up(struct transfer *t)
{
	struct ibv_port_attr port;
	int ret = ibv_query_port(t->verbs, t->port, &port);

	if (ret)
		return ret;
	t->mtu = port.active_mtu;
	t->pd = ibv_alloc_pd(t->verbs);
	t->mr = t->pd ? ibv_reg_mr(t->pd, t->buffer, MESSAGE_MAX, ACCESS) : NULL;
	t->channel = t->mr ? ibv_create_comp_channel(t->verbs) : NULL;
	if (t->channel)
		t->cq = ibv_create_cq(t->verbs, TRANSFER_MAX_SENDERS * DEPTH, NULL, t->channel, 0);
	return t->cq ? ibv_req_notify_cq(t->cq, 0) : errno;
}

struct transfer *transfer_open(const struct nic *nic, const struct addr *peer, struct error *err)
{
	struct ibv_context *verbs = nic_check_rdma(nic, err) ? NULL : nic_open_rdma(nic, err);
	struct transfer *t;
	int ret;

	if (!verbs)
		return NULL;
	t = xcalloc(1, sizeof(*t));
	*t = (struct transfer){
		.nic = nic,
		.verbs = verbs,
		.buffer = xcalloc(1, MESSAGE_MAX),
		.local = *nic_addr(nic, peer),
		.port = nic->rdma_port,
		.gid_index = addr_family(peer) == AF_INET ? nic->gid4 : nic->gid6,
	};
	ret = transfer_set_up(t);
	if (!ret)
		return t;
	error_set(err, "cannot set up %s: %s; run as root, and see 'ulimit -l'", nic->rdma_name,
		  strerror(ret));
	transfer_close(t);
	return NULL;
}

void transfer_close(struct transfer *t)
{
	if (!t)
		return;
	linux_psn_close(t->psns);
	while (t->nr_qps)
		ibv_destroy_qp(t->qps[--t->nr_qps]);
	if (t->cq)
		ibv_destroy_cq(t->cq);
	if (t->channel)
		ibv_destroy_comp_channel(t->channel);
	if (t->mr)
		ibv_dereg_mr(t->mr);
	if (t->pd)
		ibv_dealloc_pd(t->pd);
	ibv_close_device(t->verbs);
	free(t->buffer);
	free(t);
}

int transfer_add(struct transfer *t, struct transfer_end *end, struct error *err)
{
	struct ibv_qp_init_attr init = {
		.send_cq = t->cq,
		.recv_cq = t->cq,
		.cap = { .max_send_wr = DEPTH,
			 .max_recv_wr = 1,
			 .max_send_sge = 1,
			 .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};
	struct ibv_qp *qp;

	if (t->nr_qps == TRANSFER_MAX_QPS)
		return error_set(err, "one test has at most %d QPs", TRANSFER_MAX_QPS);
	qp = ibv_create_qp(t->pd, &init);
	if (!qp)
		return error_set(err, "cannot create a QP: %s", strerror(errno));
	t->qps[t->nr_qps++] = qp;
	*end = (struct transfer_end){ t->local, qp->qp_num, t->mr->rkey, t->mtu,
				      (uintptr_t)t->buffer };
	return 0;
}

/* Some drivers report label 0 for every QP over IPv4. */
static bool qp_is_relabelled(struct ibv_qp *qp, uint32_t label)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	return !ibv_query_qp(qp, &attr, IBV_QP_AV, &init) && attr.ah_attr.grh.flow_label &&
	       attr.ah_attr.grh.flow_label != label;
}

int transfer_connect(struct transfer *t, uint32_t qpn, const struct transfer_end *to,
		     uint32_t label, uint8_t traffic_class, struct error *err)
{
	struct ibv_qp_attr attr = {
		.port_num = t->port,
		.qp_access_flags = ACCESS,
		.ah_attr = { .is_global = 1,
			     .port_num = t->port,
			     .grh = { .sgid_index = t->gid_index,
				      .flow_label = label,
				      .traffic_class = traffic_class,
				      .hop_limit = 64 } },
		.path_mtu = MIN(t->mtu, to->mtu),
		.dest_qp_num = to->qpn,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = RETRIES,
	};
	struct ibv_qp *qp = NULL;
	int ret;

	if (label && t->has_run) {
		t->has_run = false;
		t->nr_senders = 0;
	}
	for (size_t i = 0; i < t->nr_qps; i++)
		qp = t->qps[i]->qp_num == qpn ? t->qps[i] : qp;
	if (!qp || (label && t->nr_senders == TRANSFER_MAX_SENDERS))
		return error_set(err, "QP %u is not of this test, or is one sender too many", qpn);
	memcpy(attr.ah_attr.grh.dgid.raw, &to->addr, sizeof(to->addr));
	ret = qp_connect(qp, &attr);
	if (ret)
		return error_set(err, "cannot connect a QP to %s: %s; see 'rocemp doctor %s'",
				 addr_str(&to->addr), strerror(ret), addr_str(&to->addr));
	if (label && qp_is_relabelled(qp, label))
		return error_set(err,
				 "a job or a pin replaces the label of QPs to %s; run 'rocemp off' "
				 "for the test",
				 addr_str(&to->addr));
	if (label)
		t->senders[t->nr_senders++] = (struct sender){ .qp = qp, .to = *to };
	return 0;
}

static int sender_fill(struct transfer *t, struct sender *sender, struct error *err)
{
	while (sender->posted - sender->completed < DEPTH) {
		uint32_t size = MIN(MAX(sender->bytes / MESSAGE_SHARE, MESSAGE_MIN), MESSAGE_MAX);
		struct ibv_sge data = { (uintptr_t)t->buffer, size, t->mr->lkey };
		struct ibv_send_wr *bad, write = {
			.wr_id = sender - t->senders,
			.sg_list = &data,
			.num_sge = 1,
			.opcode = IBV_WR_RDMA_WRITE,
			.wr.rdma = { sender->to.buffer, sender->to.rkey },
		};
		int ret = ibv_post_send(sender->qp, &write, &bad);

		if (ret)
			return error_set(err, "cannot post a write: %s", strerror(ret));
		sender->sizes[sender->posted++ % DEPTH] = size;
	}
	return 0;
}

/* Waits for a completion, and adds what has completed to @bytes. */
static int transfer_reap(struct transfer *t, uint64_t *bytes, struct error *err)
{
	struct ibv_wc done[TRANSFER_MAX_SENDERS * DEPTH];
	struct pollfd event = { .fd = t->channel->fd, .events = POLLIN };
	struct ibv_cq *cq;
	void *context;
	int n;

	while (!(n = ibv_poll_cq(t->cq, ARRAY_SIZE(done), done))) {
		if (poll(&event, 1, STALL_MS) != 1 || ibv_get_cq_event(t->channel, &cq, &context))
			return error_set(err,
					 "no write completes; see 'dmesg' and 'rdma statistic'");
		ibv_ack_cq_events(cq, 1);
		ibv_req_notify_cq(cq, 0);
	}
	for (int i = 0; i < n; i++) {
		struct sender *sender = &t->senders[done[i].wr_id];
		uint32_t size = sender->sizes[sender->completed++ % DEPTH];

		if (done[i].status != IBV_WC_SUCCESS)
			return error_set(err,
					 "a write to %s failed: %s; check the MTU of the switches, "
					 "and try --traffic-class",
					 addr_str(&sender->to.addr),
					 ibv_wc_status_str(done[i].status));
		sender->bytes += size;
		*bytes += size;
	}
	return n < 0 ? error_set(err, "cannot poll for completions; see 'dmesg'") : 0;
}

static bool transfer_is_busy(const struct transfer *t)
{
	for (size_t i = 0; i < t->nr_senders; i++)
		if (t->senders[i].posted > t->senders[i].completed)
			return true;
	return false;
}

int transfer_run(struct transfer *t, uint64_t usec, double *mbit, struct error *err)
{
	struct reading now = { .at = loop_now() }, first = now, last = now;
	uint64_t warm_at = now.at + usec / WARM_UP_SHARE, end = now.at + usec;

	while (t->nr_senders && (now.at < end || transfer_is_busy(t))) {
		for (size_t i = 0; now.at < end && i < t->nr_senders; i++)
			if (sender_fill(t, &t->senders[i], err))
				return -1;
		if (transfer_reap(t, &now.bytes, err))
			return -1;
		now.at = loop_now();
		first = now.at <= warm_at ? now : first;
		last = now.at <= end ? now : last;
	}
	t->has_run = true;
	if (last.at == first.at)
		return error_set(err, "nothing arrived in time; raise --duration-ms");
	*mbit = 8.0 * (double)(last.bytes - first.bytes) / (double)(last.at - first.at);
	return 0;
}

static uint64_t clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
}

int transfer_read_psn(struct transfer *t, uint32_t *psn, uint64_t *ns, struct error *err)
{
	const struct sender *sender = t->senders;
	struct psn_query query = { sender->qp->qp_num,
				   .name = { sender->to.addr, sender->to.qpn } };

	t->psns = t->psns ?: linux_psn_open(NULL, t->nic, err);
	if (!t->psns)
		return -1;
	*ns = clock_ns();
	psn_answer(t->psns, &query);
	if (query.answer != METER_READ)
		return error_set(err, "RDMA netlink does not describe the QP");
	*ns = clock_ns() - *ns;
	*psn = query.psns.send;
	return 0;
}

int transfer_move(struct transfer *t, uint16_t port, struct error *err)
{
	struct qp_info qp = { .peer = t->senders->to.addr, .peer_qpn = t->senders->to.qpn };
	struct module *module = module_open(&(struct actuator_config){ .nic = t->nic }, err);
	struct module_driver driver = {};
	int ret = module ? module_driver(module, &driver, err) : -1;

	/* The module sends no firmware command until that has been tried, and no agent may have. */
	if (!ret && driver.untried)
		ret = trial_run(module, t->nic, err) ?: module_driver(module, &driver, err);
	if (!ret && driver.fault)
		ret = error_set(err, "%s", driver.fault);
	ret = ret ?: module_move(module, &qp, port, err);
	module_close(module);
	return ret;
}
