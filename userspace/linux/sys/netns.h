/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Other network namespaces than the process's own, for which NULL stands. A socket stays in the
 * namespace that it was made in, so a thread enters one only for a moment.
 */
#ifndef ROCEMP_LINUX_SYS_NETNS_H
#define ROCEMP_LINUX_SYS_NETNS_H

#include <sys/types.h>

#include "base/error.h"

/* A container runtime's "cni-" and a UUID just fit. */
#define NETNS_NAME_MAX 40

struct netns_mount {
	char *path;
	ino_t inode;
	char name[NETNS_NAME_MAX + 1]; /* the file's if that is plain and unique; else the inode */
};

struct netns_mounts {
	struct netns_mount *at;
	size_t n, cap;
};

/* It keeps the namespace alive. */
struct netns {
	ino_t inode;
	char name[NETNS_NAME_MAX + 1];
	int fd, sysfs_fd;
	char sysfs[sizeof("/proc/self/fd/2147483647")];
};

/*
 * Lists the namespaces that are mounted, as container runtimes and 'ip netns' do. One that a user
 * has made without privilege is never among them.
 */
void netns_list(struct netns_mounts *mounts);
void netns_mounts_free(struct netns_mounts *mounts);

struct netns *netns_open(const struct netns_mount *mount, struct error *err);
void netns_close(struct netns *netns);

/* Where its own sysfs is, which alone shows its devices. */
static inline const char *netns_sysfs(const struct netns *netns)
{
	return netns ? netns->sysfs : "/sys";
}

const struct netns *netns_current(void);
/* Moves the calling thread, and gives the namespace that it has left. */
const struct netns *netns_enter(const struct netns *netns);

static inline void netns_return(const struct netns **left)
{
	netns_enter(*left);
}

/* The thread is in @there until the end of the block. No callback may run meanwhile. */
#define NETNS_SCOPE(there)                                                         \
	const struct netns *left_ __attribute__((cleanup(netns_return), unused)) = \
		netns_enter(there)

#endif
