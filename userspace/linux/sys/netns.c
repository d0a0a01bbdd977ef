// SPDX-License-Identifier: GPL-2.0-only
#include "linux/sys/netns.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <linux/nsfs.h>
#include <mntent.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

#define OWN_NETNS "/proc/self/ns/net"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

/* It is opened before any thread leaves. */
static int own_fd = -1;
static _Thread_local const struct netns *current;

/* Gives 0 for a file that is no network namespace. */
static ino_t netns_inode(int fd)
{
	struct stat st;

	return fd >= 0 && ioctl(fd, NS_GET_NSTYPE) == CLONE_NEWNET && !fstat(fd, &st) ? st.st_ino :
											0;
}

static void mounts_add(struct netns_mounts *mounts, const char *path, ino_t inode)
{
	const char *name = basename(path);
	bool fits = strlen(name) <= NETNS_NAME_MAX && !name[strspn(name, NAME_LETTERS)];
	struct netns_mount mount = { .inode = inode };

	vec_for_each(other, mounts) {
		if (other->inode == inode)
			return;
		fits &= strcmp(other->name, name) != 0;
	}
	if (fits)
		snprintf(mount.name, sizeof(mount.name), "%s", name);
	else
		snprintf(mount.name, sizeof(mount.name), "%ju", (uintmax_t)inode);
	mount.path = xstrdup(path);
	*vec_push(mounts) = mount;
}

void netns_list(struct netns_mounts *mounts)
{
	FILE *table = setmntent("/proc/self/mounts", "re");

	if (!table)
		return;
	if (own_fd < 0)
		own_fd = open(OWN_NETNS, O_RDONLY | O_CLOEXEC);
	for (const struct mntent *entry; own_fd >= 0 && (entry = getmntent(table));) {
		ino_t inode;
		int fd;

		if (strcmp(entry->mnt_type, "nsfs") != 0)
			continue;
		fd = open(entry->mnt_dir, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		inode = netns_inode(fd);
		if (inode && inode != netns_inode(own_fd))
			mounts_add(mounts, entry->mnt_dir, inode);
		if (fd >= 0)
			close(fd);
	}
	endmntent(table);
}

void netns_mounts_free(struct netns_mounts *mounts)
{
	vec_for_each(mount, mounts)
		free(mount->path);
	vec_free(mounts);
}

/* The mount is attached nowhere, and ends with its descriptor. glibc has these calls from 2.36. */
static int sysfs_mount(void)
{
	int context = (int)syscall(__NR_fsopen, "sysfs", FSOPEN_CLOEXEC), fd = -1;

	if (context < 0)
		return -1;
	if (!syscall(__NR_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		fd = (int)syscall(__NR_fsmount, context, FSMOUNT_CLOEXEC, 0);
	close(context);
	return fd;
}

/* A thread that may not come back must not leave, so it first tries that where it is. */
static int netns_mount_sysfs(struct netns *netns)
{
	if (setns(own_fd, CLONE_NEWNET) || setns(netns->fd, CLONE_NEWNET))
		return -1;
	current = netns;
	netns->sysfs_fd = sysfs_mount();
	netns_enter(NULL);
	snprintf(netns->sysfs, sizeof(netns->sysfs), "/proc/self/fd/%d", netns->sysfs_fd);
	return netns->sysfs_fd < 0 ? -1 : 0;
}

struct netns *netns_open(const struct netns_mount *mount, struct error *err)
{
	struct netns *netns = xcalloc(1, sizeof(*netns));

	memcpy(netns->name, mount->name, sizeof(netns->name));
	netns->inode = mount->inode;
	netns->sysfs_fd = -1;
	netns->fd = open(mount->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (netns_inode(netns->fd) != mount->inode)
		error_set(err, "the network namespace %s has gone", mount->name);
	else if (netns_mount_sysfs(netns))
		error_set(err,
			  "cannot enter other network namespaces: %s; "
			  "grant CAP_SYS_ADMIN, and allow setns, fsopen, fsconfig and fsmount",
			  strerror(errno));
	else
		return netns;
	netns_close(netns);
	return NULL;
}

void netns_close(struct netns *netns)
{
	if (netns && netns->sysfs_fd >= 0)
		close(netns->sysfs_fd);
	if (netns && netns->fd >= 0)
		close(netns->fd);
	free(netns);
}

const struct netns *netns_current(void)
{
	return current;
}

/* Only want of memory can fail it. To go on would act on another namespace's devices. */
const struct netns *netns_enter(const struct netns *netns)
{
	const struct netns *left = current;

	if (netns != left && setns(netns ? netns->fd : own_fd, CLONE_NEWNET)) {
		fprintf(stderr, "rocemp: cannot change network namespace: %s\n", strerror(errno));
		abort();
	}
	current = netns;
	return left;
}
