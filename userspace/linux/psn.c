// SPDX-License-Identifier: GPL-2.0-only
/*
 * Asks RDMA netlink for a QP's PSNs, or the module for those of a QP that was made by DEVX. Both
 * wait for firmware, so each reader has a thread from its first poll on.
 *
 *	idle	 The loop owns the poll. linux_psn_read() wakes the thread.
 *	reading	 The thread owns the poll and the sockets, and wakes the loop when it has ended.
 */
#include "linux/psn.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "actuators/label/module.h"
#include "linux/sys/netns.h"
#include "linux/sys/nldev.h"

struct psn_reader {
	struct mnl_socket *socket;
	uint32_t device, port;
	struct nic nic;
	struct module *mod; /* NULL until RDMA netlink lacks a QP */

	struct io *io;
	struct psn_poll *poll;
	sem_t asked;
	int done_fd;
	sd_event_source *done; /* owns @done_fd; NULL until the first poll */
	pthread_t thread;
	bool has_thread;
	atomic_bool closing;
};

/* The state is the kernel's enum ib_qp_state, which verbs numbers alike. */
struct answer {
	uint32_t state, peer_qpn;
	struct psns psns;
};

struct psn_reader *linux_psn_open(struct io *io, const struct nic *nic, struct error *err)
{
	NETNS_SCOPE(nic->netns);
	int index = nldev_index(nic->rdma_name);
	struct psn_reader *reader;

	if (index < 0) {
		error_set(err, "RDMA netlink has no device for %s", nic->name);
		return NULL;
	}
	reader = xcalloc(1, sizeof(*reader));
	reader->nic = *nic;
	reader->device = index;
	reader->port = nic->rdma_port;
	reader->io = io;
	sem_init(&reader->asked, 0, 0);
	reader->done_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	reader->socket = reader->done_fd < 0 ? NULL : nldev_open();
	if (reader->socket)
		return reader;
	error_set(err, "cannot open an RDMA netlink socket: %s", strerror(errno));
	linux_psn_close(reader);
	return NULL;
}

void linux_psn_close(struct psn_reader *reader)
{
	if (!reader)
		return;
	reader->closing = true;
	sem_post(&reader->asked);
	if (reader->has_thread)
		pthread_join(reader->thread, NULL);
	sem_destroy(&reader->asked);
	if (reader->done)
		sd_event_source_disable_unref(reader->done);
	else if (reader->done_fd >= 0)
		close(reader->done_fd);
	if (reader->socket)
		mnl_socket_close(reader->socket);
	module_close(reader->mod);
	free(reader);
}

static int answer_take(const struct nlattr *attr, void *data)
{
	uint16_t type = mnl_attr_get_type(attr);
	struct answer *answer = data;

	if (type == RDMA_NLDEV_ATTR_RES_STATE)
		answer->state = mnl_attr_get_u8(attr);
	else if (type == RDMA_NLDEV_ATTR_RES_RQPN)
		answer->peer_qpn = mnl_attr_get_u32(attr);
	else if (type == RDMA_NLDEV_ATTR_RES_SQ_PSN)
		answer->psns.send = mnl_attr_get_u32(attr);
	else if (type == RDMA_NLDEV_ATTR_RES_RQ_PSN)
		answer->psns.receive = mnl_attr_get_u32(attr);
	return MNL_CB_OK;
}

static enum meter_answer psn_ask_module(struct psn_reader *reader, const struct qp_name *name,
					struct psns *psns)
{
	struct actuator_config config = { .nic = &reader->nic };

	reader->mod = reader->mod ?: module_open(&config, &(struct error){});
	return reader->mod ? module_psns(reader->mod, name, psns) : METER_GONE;
}

static enum meter_answer psn_ask(struct psn_reader *reader, uint32_t qpn,
				 const struct qp_name *name, struct psns *psns)
{
	struct answer answer = {};

	if (!nldev_ask_qp(reader->socket, reader->device, reader->port, qpn, answer_take, &answer))
		return psn_ask_module(reader, name, psns);
	/* Its number may have passed to another QP. */
	if (answer.state == IBV_QPS_ERR || answer.peer_qpn != name->peer_qpn)
		return METER_GONE;
	*psns = answer.psns;
	return answer.state >= IBV_QPS_RTS ? METER_READ : METER_NOT_READY;
}

void psn_answer(struct psn_reader *reader, struct psn_query *query)
{
	query->answer = psn_ask(reader, query->qpn, &query->name, &query->psns);
}

static void reader_answer_all(struct psn_reader *reader)
{
	uint64_t began_us = loop_now(), cpu_ns = linux_cpu_ns(reader->io);
	struct psn_poll *poll = reader->poll;

	vec_for_each(query, &poll->queries)
		if (!reader->closing)
			psn_answer(reader, query);
	poll->took_us = loop_now() - began_us;
	poll->cpu_us = (linux_cpu_ns(reader->io) - cpu_ns) / NSEC_PER_USEC;
	eventfd_write(reader->done_fd, 1);
}

static void *reader_run(void *context)
{
	struct psn_reader *reader = context;

	while (!reader->closing)
		if (!sem_wait(&reader->asked) && !reader->closing)
			reader_answer_all(reader);
	return NULL;
}

static int reader_collect(sd_event_source *source, int fd, uint32_t events, void *context)
{
	const struct psn_reader *reader = context;
	eventfd_t count;

	if (!eventfd_read(fd, &count))
		reader->poll->done(reader->poll->context);
	return 0;
}

void linux_psn_read(struct psn_reader *reader, struct psn_poll *poll)
{
	reader->poll = poll;
	if (!reader->done) {
		reader->done = loop_watch(linux_of(reader->io)->loop, reader->done_fd,
					  reader_collect, reader);
		reader->has_thread = !pthread_create(&reader->thread, NULL, reader_run, reader);
	}
	/* Under a limit on threads, a loop that waits is better than no answer. */
	if (reader->has_thread)
		sem_post(&reader->asked);
	else
		reader_answer_all(reader);
}
