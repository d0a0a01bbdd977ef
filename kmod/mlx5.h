/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MLX5_H
#define ROCEMP_MLX5_H

#include <linux/mlx5/device.h>

/*
 * The kernel's mlx5_ifc.h gives every field but two, which it calls reserved. These views name them
 * as rdma-core does, and mlx5.c asserts their places against the kernel's neighbouring fields.
 */
struct mlx5_ifc_rocemp_hca_cap_bits {
	u8 reserved_at_0[0x151];
	u8 rts2rts_qp_udp_sport[0x1];
	u8 reserved_at_152[0xe];
};

struct mlx5_ifc_rocemp_rts2rts_in_bits {
	u8 reserved_at_0[0x840];
	u8 opt_param_mask_95_32[0x40];
	u8 qpc_data_ext[0x600];
};

#define ROCEMP_MLX5_OPT_UDP_SPORT BIT_ULL(2)

/* This is the type of mlx5_cmd_exec(). The module never looks inside the device. */
struct mlx5_core_dev;
typedef int rocemp_mlx5_exec_t(struct mlx5_core_dev *mdev, void *in, int in_size, void *out,
			       int out_size);

/* It is NULL while mlx5_core is not loaded. rocemp_rdev_rwsem guards it. */
extern rocemp_mlx5_exec_t *rocemp_mlx5_exec;

#endif
