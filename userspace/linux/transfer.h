/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_TRANSFER_H
#define ROCEMP_LINUX_TRANSFER_H

#include "base/error.h"
#include "model/nic.h"

#define TRANSFER_MAX_QPS 64
#define TRANSFER_MAX_SENDERS 2

/* Real QPs on one NIC, which write as fast as they can and say how fast that was. */
struct transfer;

/* What one end must know of the other. */
struct transfer_end {
	struct addr addr;
	uint32_t qpn, rkey;
	uint32_t mtu; /* enum ibv_mtu */
	uint64_t buffer;
};

/* Its QPs have the NIC's address in the family of @peer. */
struct transfer *transfer_open(const struct nic *nic, const struct addr *peer, struct error *err);
void transfer_close(struct transfer *transfer);

/* QPs last until it closes, so that each has a number of its own. */
int transfer_add(struct transfer *transfer, struct transfer_end *end, struct error *err);
/* Fails too if something gives the QP another label. Label 0 leaves the choice to the driver. */
int transfer_connect(struct transfer *transfer, uint32_t qpn, const struct transfer_end *to,
		     uint32_t label, uint8_t traffic_class, struct error *err);
/* Writes for @usec on the QPs that were given a label last, between two runs. Gives their sum. */
int transfer_run(struct transfer *transfer, uint64_t usec, double *mbit, struct error *err);

/* These concern the first of those QPs, between runs. */

/* Reads its next PSN to send, as the agent would. @ns is the time that the question took. */
int transfer_read_psn(struct transfer *transfer, uint32_t *psn, uint64_t *ns, struct error *err);
/* Has the module give it another source port. */
int transfer_move(struct transfer *transfer, uint16_t port, struct error *err);

#endif
