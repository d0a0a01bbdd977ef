/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_SYS_QP_H
#define ROCEMP_LINUX_SYS_QP_H

#include <infiniband/verbs.h>

/* Takes a new RC QP through INIT and RTR to RTS, each with its part of @attr. Gives an errno. */
int qp_connect(struct ibv_qp *qp, struct ibv_qp_attr *attr);

#endif
