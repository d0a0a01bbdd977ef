/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MLX5_HOOK_H
#define ROCEMP_MLX5_HOOK_H

/* Commands that the probes could not follow, on any device. */
unsigned long rocemp_mlx5_hook_misses(void);

/* It succeeds on a host that has no mlx5. */
int rocemp_mlx5_hook_init(void);
void rocemp_mlx5_hook_exit(void);

#endif
