/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_PSN_H
#define ROCEMP_LINUX_PSN_H

/* Asks RDMA netlink for one QP's PSNs. On hardware, each question is a command to the firmware. */

#include "base/error.h"
#include "model/nic.h"
#include "model/meter.h"

struct psn_reader;

struct psn_reader *psn_open(const struct nic *nic, struct error *err);
void psn_close(struct psn_reader *reader);
/* A meter_read_fn, whose context is the reader. */
enum meter_answer psn_read(void *context, uint32_t qpn, const struct qp_name *name,
			   struct psns *psns);

#endif
