/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_COMPAT_H
#define ROCEMP_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/kprobes.h>
#include <linux/netdevice.h>
#include <linux/version.h>
#include <net/genetlink.h>
#include <rdma/ib_verbs.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 1, 0)
#error "rocemp needs Linux 6.1 or later"
#endif

#ifndef CONFIG_KRETPROBES
#error "rocemp needs a kernel with CONFIG_KRETPROBES"
#endif

#if defined(CONFIG_ROCEMP_ORDER) && !(defined(CONFIG_NETFILTER) && defined(CONFIG_NET_SCHED))
#error "rocemp needs CONFIG_NETFILTER and CONFIG_NET_SCHED, or a build with CONFIG_ROCEMP_ORDER=n"
#endif

/* The probes take locks, some of them the RDMA core's, that may sleep under PREEMPT_RT. */
#ifdef CONFIG_PREEMPT_RT
#error "rocemp cannot run on a kernel with CONFIG_PREEMPT_RT"
#endif

#ifndef GENL_MCAST_CAP_NET_ADMIN
#define GENL_MCAST_CAP_NET_ADMIN GENL_UNS_ADMIN_PERM
#endif

static inline struct nlattr **rocemp_dump_attrs(struct netlink_callback *cb)
{
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 6, 0)
	return genl_dumpit_info(cb)->attrs;
#else
	return genl_info_dump(cb)->attrs;
#endif
}

static inline void rocemp_netdev_set_lltx(struct net_device *ndev)
{
#ifdef NETIF_F_LLTX
	ndev->features |= NETIF_F_LLTX;
#else
	ndev->lltx = true;
#endif
}

/* With indirect branch tracking, a probe sits after the instruction at which a call must land. */
static inline void *rocemp_probed_function(const struct kprobe *probe)
{
#ifdef CONFIG_X86_KERNEL_IBT
	return probe->addr - ENDBR_INSN_SIZE;
#else
	return probe->addr;
#endif
}

/* The bytes of Soft-RoCE's own structure that start at @ibqp. */
static inline size_t rocemp_rxe_qp_size(const struct ib_qp *ibqp)
{
	return ibqp->device->ops.size_ib_qp;
}

/* @expire runs in softirq context. */
static inline void rocemp_timer_setup(struct hrtimer *timer,
				      enum hrtimer_restart (*expire)(struct hrtimer *))
{
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 13, 0)
	hrtimer_init(timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
	timer->function = expire;
#else
	hrtimer_setup(timer, expire, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
#endif
}

#endif
