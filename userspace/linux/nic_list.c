// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds the network devices that have a RoCE address. It reads sysfs, since opening an RDMA device
 * is dear, and since one that cannot be opened should be reported and not overlooked.
 */
#include <dirent.h>
#include <glob.h>
#include <ifaddrs.h>
#include <stdio.h>

#include "base/intern.h"
#include "base/util.h"
#include "linux/nic.h"
#include "linux/sys/word.h"

/* Both parts are padded with zeros. */
struct gid_key {
	struct addr addr;
	char dev[IF_NAMESIZE];
};

static struct word gid_attribute(const char *gid_path, const char *name)
{
	const char *index = strrchr(gid_path, '/');

	return file_line(xasprintf("%.*sgid_attrs/%s%s", (int)(index - strlen("gids") - gid_path),
				   gid_path, name, index));
}

static struct gid_key gid_key(struct addr addr, const char *label)
{
	struct gid_key key = { .addr = addr };

	/* An address may have a label, such as eth0:1. */
	memcpy(key.dev, label, MIN(strcspn(label, ":"), sizeof(key.dev) - 1));
	return key;
}

static void gids_list(struct intern *gids)
{
	glob_t files;

	if (glob(RDMA_CLASS "*/ports/*/gids/*", GLOB_NOSORT, NULL, &files))
		return;
	for (size_t i = 0; i < files.gl_pathc; i++) {
		const char *path = files.gl_pathv[i];
		struct gid_key key;
		struct addr addr;

		if (!addr_parse(&addr, file_word(xstrdup(path)).text) || !addr_is_routable(&addr) ||
		    strcmp(gid_attribute(path, "types").text, "RoCE v2") != 0)
			continue;
		key = gid_key(addr, gid_attribute(path, "ndevs").text);
		intern_add(gids, &key);
	}
	globfree(&files);
}

bool nic_names_have(const struct nic_names *names, const char *name)
{
	vec_for_each(one, names)
		if (!strcmp(one->text, name))
			return true;
	return false;
}

static int name_compare(const void *a, const void *b)
{
	return strverscmp(((const struct nic_name *)a)->text, ((const struct nic_name *)b)->text);
}

/* A GID table spans all namespaces, so a GID counts only if its device here has the address. */
int nic_list_roce(struct nic_names *names)
{
	struct intern gids = INTERN_INIT(struct gid_key);
	struct ifaddrs *list;

	if (getifaddrs(&list))
		return -1;
	gids_list(&gids);
	for (const struct ifaddrs *ifa = list; ifa; ifa = ifa->ifa_next) {
		struct gid_key key;

		if (!ifa->ifa_addr || ifa->ifa_addr->sa_family == AF_PACKET)
			continue;
		key = gid_key(addr_from_sockaddr(ifa->ifa_addr), ifa->ifa_name);
		if (intern_find(&gids, &key) != INTERN_NONE && !nic_names_have(names, key.dev))
			memcpy(vec_push(names)->text, key.dev, sizeof(key.dev));
	}
	intern_free(&gids);
	freeifaddrs(list);
	if (names->n)
		qsort(names->at, names->n, sizeof(*names->at), name_compare);
	return 0;
}

/* A device that is made anew under its old name has a new inode. */
uint64_t nic_rdma_stamp(void)
{
	DIR *dir = opendir(RDMA_CLASS);
	uint64_t stamp = 0;

	if (!dir)
		return 0;
	for (const struct dirent *entry; (entry = readdir(dir));)
		stamp += mix64(entry->d_ino);
	closedir(dir);
	return stamp;
}
