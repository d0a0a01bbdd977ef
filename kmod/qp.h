/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_QP_H
#define ROCEMP_QP_H

#include <linux/in6.h>
#include <linux/sched.h>

#include "ports.h"
#include "streams.h"

struct ib_qp;

enum rocemp_end {
	ROCEMP_LOCAL,
	ROCEMP_PEER,
	ROCEMP_NR_ENDS,
};

/* Constant once the QP is recorded. */
struct rocemp_qp_info {
	struct in6_addr addr[ROCEMP_NR_ENDS];
	u32 qpn[ROCEMP_NR_ENDS];
	u32 first_psn; /* of the peer's requests */
	u32 pid;
	char comm[TASK_COMM_LEN];
	enum rocemp_role role;
	u16 mtu;
	u16 port;
	u8 traffic_class;
	bool steered;
};

/* The record of a QP. It is freed through RCU. */
struct rocemp_qp {
	struct hlist_node by_qpn[ROCEMP_NR_ENDS];
	struct rocemp_dev *dev;
	struct rocemp_qp_info info;
	struct rocemp_streams streams;

	struct hlist_node by_ibqp;
	const struct ib_qp *ibqp; /* a key, never followed */
	const struct task_struct *connector; /* NULL once the QP has connected */
	struct rocemp_port *port;
	u32 id; /* in dev->qps */
	struct rcu_work free_work;
};

/*
 * None of these sleeps. Under RCU, rocemp_qp_prepare() records a QP that the current task is about
 * to connect, and gives the port that it must take, or 0 to leave it info->port. The same task then
 * tells rocemp_qp_finish(), under RCU too, whether the driver accepted the connection, and gets the
 * record if it did.
 */
void rocemp_qp_set_role(const struct ib_qp *ibqp, enum rocemp_role role);
u16 rocemp_qp_prepare(struct rocemp_dev *dev, const struct ib_qp *ibqp,
		      const struct rocemp_qp_info *info);
const struct rocemp_qp *rocemp_qp_finish(const struct ib_qp *ibqp, bool connected);
void rocemp_qp_forget(const struct ib_qp *ibqp);

/* For a device that is dead. Sleeps. */
void rocemp_qp_forget_all(struct rocemp_dev *dev);
/* Call it once the probes have gone. */
void rocemp_qp_forget_roles(void);

/* Under RCU. @qpn is the number that the QP has at @end. */
struct rocemp_qp *rocemp_qp_find(const struct rocemp_dev *dev, const struct in6_addr *peer,
				 enum rocemp_end end, u32 qpn);

#endif
