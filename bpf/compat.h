/* SPDX-License-Identifier: GPL-2.0-only */
/* What the headers of libbpf lack before 1.0. */
#ifndef ROCEMP_BPF_COMPAT_H
#define ROCEMP_BPF_COMPAT_H

#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#ifndef NULL
#define NULL ((void *)0)
#endif

#ifndef barrier_var
#define barrier_var(var) asm volatile("" : "+r"(var))
#endif

/* The build says so, because a helper's declaration is not a macro that could be tested here. */
#ifdef ROCEMP_NO_XDP_BYTES
static long (*const bpf_xdp_load_bytes)(struct xdp_md *, __u32, void *, __u32) = (void *)189;
static long (*const bpf_xdp_store_bytes)(struct xdp_md *, __u32, void *, __u32) = (void *)190;
#endif

#endif
