/* SPDX-License-Identifier: GPL-2.0-only */
/* The engine's interface to the world, on a real host. engine/io.h describes each operation. */
#ifndef ROCEMP_LINUX_IO_H
#define ROCEMP_LINUX_IO_H

#include "base/key.h"
#include "engine/io.h"
#include "linux/sys/loop.h"

struct linux_io {
	struct io io;
	sd_event *loop;
	struct worker *worker;
	bool actuator_is_auto;

	/* An agent sets these. */
	const char *run_dir, *state_dir;
	struct key key;
	struct server *control; /* its subscribers get what is published */
};

static inline struct linux_io *linux_of(struct io *io)
{
	return container_of(io, struct linux_io, io);
}

/* It must be closed even if this fails. */
int linux_io_open(struct linux_io *host, struct error *err);
void linux_io_close(struct linux_io *host);
/* Runs the loop until something has happened. */
int linux_io_wait(struct io *io, struct error *err);

/* The operation NAME is the function linux_NAME(). Each line has those of one file. */
/* clang-format off */
#define LINUX_OPS(F) \
	F(now) F(wall_clock) F(cpu_ns) F(timer_set) F(timer_free) F(task_start) F(tasks_drain) \
		F(random) F(log) F(is_monitored) F(publish) \
	F(trace_open) F(trace_close) F(trace_send) F(trace_member) \
	F(knock_open) F(knock_state) F(knock_close) \
	F(probe_open) F(probe_close) F(probe_send) F(probe_stamps) F(probe_replies) \
	F(reflector_open) F(reflector_close) F(reflector_allow) F(reflector_offer) \
		F(reflector_pace) F(reflector_state) \
	F(call_open) F(call_cancel) F(listen_open) F(listen_close) \
	F(dns_open) F(dns_ask) F(dns_close) \
	F(etcd_open) F(etcd_close) F(etcd_call) F(etcd_stream) F(etcd_cancel) F(etcd_fail) \
		F(etcd_state) \
	F(store_write) F(store_remove) F(store_load) \
	F(actuator_choose) F(actuator_open) F(actuator_check) F(is_switched_off) \
	F(psn_open) F(psn_close) F(psn_read) \
	F(nic_check_subnet)
/* clang-format on */

#define LINUX_DECLARE(name) typeof(*((struct io_ops *)0)->name) linux_##name;
LINUX_OPS(LINUX_DECLARE)

#endif
