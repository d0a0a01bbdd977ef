/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts BPF programs on a device, and finds them there again, without disturbing anyone else's. */
#ifndef ROCEMP_LINUX_SYS_ATTACH_H
#define ROCEMP_LINUX_SYS_ATTACH_H

#include <bpf/libbpf.h>

#include "base/error.h"

enum attach_hook {
	ATTACH_XDP_NATIVE,
	ATTACH_XDP_GENERIC,
	ATTACH_TC_INGRESS,
	ATTACH_TC_EGRESS
};

/* It holds no resource, and the program stays attached when the process ends. */
struct attachment {
	uint32_t prog_id; /* 0 for none */
	const struct netns *netns; /* the thread's, when the program was found or added */
	unsigned int ifindex;
	enum attach_hook hook;
	uint32_t priority, handle; /* of a tc filter */
};

const char *attach_hook_name(enum attach_hook hook);
/* The kind of XDP to try on a device. Where it cannot be attached, tc ingress is next best. */
enum attach_hook attach_xdp_hook(const char *ifname);

/* Looks for a program that uses a map called @map. Gives 1 if there is one, 0 if not, or -1. */
int attach_find(struct attachment *at, unsigned int ifindex, enum attach_hook hook, const char *map,
		struct error *err);
/* Opens the program's map called @name, or gives -1. */
int attach_map_fd(const struct attachment *at, const char *name);
/*
 * Makes @obj, which is not yet loaded, use the program's maps wherever it has one of the same name.
 * Fails if their shapes differ, or if @obj already shares another copy.
 */
int attach_share_maps(const struct attachment *at, struct bpf_object *obj, struct error *err);

/* Never replaces a program. */
int attach_add(struct attachment *at, unsigned int ifindex, enum attach_hook hook, int prog_fd,
	       struct error *err);
/* In one step, so that each packet meets either the old program or the new one. */
int attach_replace(struct attachment *at, int prog_fd, struct error *err);
/* Does nothing if the program has gone or been replaced. The clsact qdisc stays, for others. */
void attach_remove(struct attachment *at);

/* Sums an element of a per-CPU array of 64-bit counters. */
uint64_t attach_counter(int map_fd, uint32_t index);

#endif
