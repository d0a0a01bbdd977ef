// SPDX-License-Identifier: GPL-2.0-only
/*
 * One end of a one-way connection. For each message, the receiver writes a clear-to-send message
 * that names a free slot into the sender's FIFO, on its first QP. The sender then writes the data
 * there, on its QPs in turn. NCCL polls its FIFO, which would take the guest's only CPU, so here a
 * clear-to-send message carries immediate data and raises a completion.
 */
#include <err.h>
#include <errno.h>
#include <string.h>

#include "selftests/train/train.h"

static size_t end_index(const struct rank *rank, const struct end *end)
{
	return end->conn - rank->job->conns.at;
}

static void end_fail(const struct end *end, const char *why)
{
	errx(EXIT_BROKEN, "from rank %u to rank %u, at the %s: %s", end->conn->ranks[SENDER],
	     end->conn->ranks[RECEIVER], end->side == SENDER ? "sender" : "receiver", why);
}

static void end_expect(const struct rank *rank, const struct end *end, struct ibv_qp *qp)
{
	struct ibv_recv_wr *bad, wr = { .wr_id = end_index(rank, end) };
	int ret = ibv_post_recv(qp, &wr, &bad);

	if (ret)
		end_fail(end, strerror(ret));
}

struct end *end_open(const struct rank *rank, const struct conn *conn)
{
	const struct job *job = rank->job;
	struct card *cards = job->shared->cards[conn - job->conns.at];
	struct end *end = xcalloc(1, sizeof(*end));

	end->conn = conn;
	end->side = conn->ranks[SENDER] == rank->number ? SENDER : RECEIVER;
	end->ours = &cards[end->side];
	end->theirs = &cards[!end->side];
	end->fifo = nic_buffer(rank, NR_SLOTS * sizeof(struct target));
	if (end->side == RECEIVER)
		end->slots = nic_buffer(rank, NR_SLOTS * MIN(job->config.message, conn->bytes));
	for (uint32_t i = 0; i < job->config.qps; i++) {
		end->qps[i] = nic_qp_create(rank);
		end->ours->qpns[i] = end->qps[i]->qp_num;
	}
	end->ours->gid = rank->gid.gid;
	end->ours->fifo =
		(struct target){ .address = (uintptr_t)end->fifo->addr, .key = end->fifo->rkey };
	sem_post(&end->ours->progress);
	return end;
}

void end_await_peer(struct end *end)
{
	while (sem_wait(&end->theirs->progress) && errno == EINTR)
		;
}

/* As in NCCL, only a sender asks for ECE options, and only a receiver allows atomics. */
void end_connect(const struct rank *rank, struct end *end)
{
	unsigned int access = IBV_ACCESS_REMOTE_WRITE;
	struct ibv_ece ece;

	if (end->side == RECEIVER)
		access |= IBV_ACCESS_REMOTE_ATOMIC;
	end_await_peer(end);
	for (uint32_t i = 0; i < rank->job->config.qps; i++) {
		if (end->side == SENDER)
			ibv_query_ece(end->qps[i], &ece);
		nic_qp_connect(rank, end->qps[i], &end->theirs->gid, end->theirs->qpns[i], access);
	}
	for (int i = 0; end->side == SENDER && i < NR_SLOTS; i++)
		end_expect(rank, end, end->qps[0]);
	sem_post(&end->ours->progress);
}

/* It differs between connections, and from the slot's last use, so stale or stray data shows. */
static uint8_t *message_source(const struct rank *rank, const struct end *end, uint64_t n)
{
	return (uint8_t *)rank->source->addr + (end_index(rank, end) * 61 + n) % NR_OFFSETS;
}

static uint8_t *message_slot(const struct end *end, uint64_t n)
{
	return (uint8_t *)end->slots->addr + n % NR_SLOTS * (end->slots->length / NR_SLOTS);
}

static void end_write(const struct rank *rank, struct end *end, struct ibv_qp *qp,
		      struct ibv_sge from, struct target to)
{
	struct ibv_send_wr *bad, wr = {
		.wr_id = end_index(rank, end),
		.opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
		.imm_data = htobe32(end->posted % NR_SLOTS),
		.sg_list = &from,
		.num_sge = 1,
		.wr.rdma = { to.address, to.key },
	};
	int ret = ibv_post_send(qp, &wr, &bad);

	if (ret)
		end_fail(end, strerror(ret));
	end->nr_unacked++;
}

static void end_post_one(const struct rank *rank, struct end *end, uint32_t length)
{
	struct ibv_qp *qp = end->qps[end->posted % rank->job->config.qps];
	uint32_t slot = end->posted % NR_SLOTS;
	struct target *entry = (struct target *)end->fifo->addr + slot;
	struct target fifo = end->theirs->fifo;

	if (end->side == SENDER) {
		uintptr_t source = (uintptr_t)message_source(rank, end, end->posted);

		end_write(rank, end, qp, (struct ibv_sge){ source, length, rank->source->lkey },
			  *entry);
		return;
	}
	end->lengths[slot] = length;
	end_expect(rank, end, qp);
	*entry = (struct target){ .address = (uintptr_t)message_slot(end, end->posted),
				  .key = end->slots->rkey };
	fifo.address += slot * sizeof(*entry);
	end_write(rank, end, end->qps[0],
		  (struct ibv_sge){ (uintptr_t)entry, sizeof(*entry), end->fifo->lkey }, fifo);
}

void end_post(const struct rank *rank, struct end *end, uint64_t limit)
{
	uint64_t window = end->arrived + (end->side == RECEIVER ? NR_SLOTS : 0);

	while (end->unposted && end->posted < window && end->posted - end->first < limit &&
	       end->nr_unacked < QUEUE_DEPTH) {
		uint32_t length = MIN(end->unposted, rank->job->config.message);

		end_post_one(rank, end, length);
		end->unposted -= length;
		end->posted++;
	}
}

/* Messages on different QPs may overtake each other. */
static void end_receive(const struct rank *rank, struct end *end, uint32_t slot)
{
	end->filled[slot % NR_SLOTS] = true;
	for (; end->filled[end->arrived % NR_SLOTS]; end->arrived++) {
		uint64_t n = end->arrived;

		end->filled[n % NR_SLOTS] = false;
		if (memcmp(message_slot(end, n), message_source(rank, end, n),
			   end->lengths[n % NR_SLOTS]) != 0)
			end_fail(end, "a message is corrupt");
	}
}

void end_complete(const struct rank *rank, struct end *end, const struct ibv_wc *wc)
{
	if (wc->status != IBV_WC_SUCCESS)
		end_fail(end, ibv_wc_status_str(wc->status));
	if (!(wc->opcode & IBV_WC_RECV)) {
		end->nr_unacked--;
	} else if (end->side == RECEIVER) {
		end_receive(rank, end, be32toh(wc->imm_data));
	} else {
		end_expect(rank, end, end->qps[0]);
		end->arrived++;
	}
}

bool end_is_done(const struct end *end)
{
	if (end->unposted)
		return false;
	return end->side == SENDER ? !end->nr_unacked : end->arrived == end->posted;
}
