/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_COMPAT_H
#define ROCEMP_COMPAT_H

#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/kprobes.h>
#include <linux/netdevice.h>
#include <linux/rbtree.h>
#include <linux/version.h>
#include <net/genetlink.h>
#include <rdma/ib_verbs.h>

#ifdef CONFIG_X86
#include <asm/text-patching.h>
#endif

/* features.sh writes this. */
#include "kernel_features.h"

#if LINUX_VERSION_CODE < KERNEL_VERSION(5, 10, 0)
#error "rocemp needs Linux 5.10 or later"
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

/* A kernel that cannot keep a group to the privileged gets no announcements. */
#ifdef ROCEMP_HAVE_GENL_GROUP_FLAGS
#define ROCEMP_GROUP_IS_PRIVATE true
#define ROCEMP_GROUP_FLAGS .flags = GENL_MCAST_CAP_NET_ADMIN
#else
#define ROCEMP_GROUP_IS_PRIVATE false
#define ROCEMP_GROUP_FLAGS
#endif

static inline struct nlattr **rocemp_dump_attrs(struct netlink_callback *cb)
{
#ifdef ROCEMP_HAVE_GENL_INFO_DUMP
	return genl_info_dump(cb)->attrs;
#else
	return genl_dumpit_info(cb)->attrs;
#endif
}

#ifdef ROCEMP_HAVE_NETDEV_HOLD
#define rocemp_netdev_tracker netdevice_tracker
#else
#define rocemp_netdev_tracker char
#define netdev_hold(ndev, tracker, gfp) dev_hold(ndev)
#define netdev_put(ndev, tracker) dev_put(ndev)
#endif

#ifndef ROCEMP_HAVE_RB_FIND
static inline struct rb_node *rb_find(const void *key, const struct rb_root *tree,
				      int (*compare)(const void *key, const struct rb_node *))
{
	struct rb_node *node = tree->rb_node;
	int order;

	while (node && (order = compare(key, node)))
		node = order < 0 ? node->rb_left : node->rb_right;
	return node;
}

static inline struct rb_node *rb_find_add(struct rb_node *node, struct rb_root *tree,
					  int (*compare)(struct rb_node *, const struct rb_node *))
{
	struct rb_node **link = &tree->rb_node, *parent = NULL;

	while (*link) {
		int order = compare(node, *link);

		parent = *link;
		if (!order)
			return parent;
		link = order < 0 ? &parent->rb_left : &parent->rb_right;
	}
	rb_link_node(node, parent, link);
	rb_insert_color(node, tree);
	return NULL;
}
#endif

#ifndef ROCEMP_HAVE_RDMA_GET_UDP_SPORT
static inline u16 rdma_get_udp_sport(u32 label, u32 qpn, u32 peer_qpn)
{
	return rdma_flow_label_to_udp_sport(label ?: rdma_calc_flow_label(qpn, peer_qpn));
}
#endif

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

/*
 * Without ftrace, a probe on x86 starts as a breakpoint, which the kernel soon turns into a jump if
 * the code allows that. This waits up to two seconds for it.
 */
static inline void rocemp_probe_await_jump(const struct kprobe *probe)
{
#ifdef CONFIG_X86
	unsigned int i;

	for (i = 0; i < 100 && READ_ONCE(*probe->addr) == INT3_INSN_OPCODE; i++)
		msleep(20);
#endif
}

/* The bytes of Soft-RoCE's own structure that start at @ibqp. */
static inline size_t rocemp_rxe_qp_size(const struct ib_qp *ibqp)
{
#ifdef ROCEMP_HAVE_IB_QP_SIZE
	return ibqp->device->ops.size_ib_qp;
#else
	/* Before Linux 5.15 the core does not know, and the structure is larger than this. */
	return sizeof(*ibqp) + SZ_1K;
#endif
}

/* @expire runs in softirq context. */
static inline void rocemp_timer_setup(struct hrtimer *timer,
				      enum hrtimer_restart (*expire)(struct hrtimer *))
{
#ifdef ROCEMP_HAVE_HRTIMER_SETUP
	hrtimer_setup(timer, expire, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
#else
	hrtimer_init(timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
	timer->function = expire;
#endif
}

#endif
