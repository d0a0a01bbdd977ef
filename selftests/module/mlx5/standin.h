/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_SELFTESTS_MLX5_STANDIN_H
#define ROCEMP_SELFTESTS_MLX5_STANDIN_H

#include <linux/types.h>

#define STANDIN_DEVICE "mlx5_standin"

enum standin_step {
	STANDIN_CONNECT,
	STANDIN_RESET,
	STANDIN_SET_PORT,
};

/* Writing this to the device file modifies a QP as DEVX does, past the RDMA core. */
struct standin_request {
	char device[64];
	__u8 dgid[16];
	__u32 step, qpn, dest_qpn, rq_psn;
	__u16 port;
	__u8 sgid_index, hop_limit, traffic_class, mtu, max_dest_rd_atomic, min_rnr_timer;
};

#endif
