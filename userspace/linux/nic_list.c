// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds the network devices that have a RoCE address. It reads sysfs, since opening an RDMA device
 * is dear, and since one that cannot be opened should be reported and not overlooked.
 */
#include <dirent.h>
#include <ifaddrs.h>
#include <stdio.h>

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

glob_t nic_gid_files(const struct netns *netns)
{
	char *pattern = xasprintf(RDMA_CLASS "*/ports/*/gids/*", netns_sysfs(netns));
	glob_t files = {};

	glob(pattern, GLOB_NOSORT, NULL, &files);
	free(pattern);
	return files;
}

/* Unless each RDMA device belongs to one namespace, all see the same tables, which are long. */
static bool rdma_is_exclusive(void)
{
	return *file_word(xstrdup("/sys/module/ib_core/parameters/netns_mode")).text == 'N';
}

static void gids_list(struct intern *gids, const struct netns *netns)
{
	glob_t files = nic_gid_files(netns);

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

struct nic_name nic_name(const struct netns *netns, const char *ifname)
{
	struct nic_name name = { .netns = netns };

	snprintf(name.text, sizeof(name.text), "%s%s%.*s", netns ? netns->name : "",
		 netns ? ":" : "", IF_NAMESIZE - 1, ifname);
	return name;
}

void nic_names_free(struct nic_names *names)
{
	intern_free(&names->gids);
	vec_free(names);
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
int nic_list_roce(struct nic_names *names, const struct netns *netns)
{
	NETNS_SCOPE(netns);
	size_t first = names->n;
	struct ifaddrs *list;

	if (getifaddrs(&list))
		return -1;
	if (!netns)
		names->gids = INTERN_INIT(struct gid_key);
	if (!netns || rdma_is_exclusive())
		gids_list(&names->gids, netns);
	for (const struct ifaddrs *ifa = list; ifa; ifa = ifa->ifa_next) {
		struct nic_name name;
		struct gid_key key;

		if (!ifa->ifa_addr || ifa->ifa_addr->sa_family == AF_PACKET)
			continue;
		key = gid_key(addr_from_sockaddr(ifa->ifa_addr), ifa->ifa_name);
		name = nic_name(netns, key.dev);
		if (intern_find(&names->gids, &key) != INTERN_NONE &&
		    !nic_names_have(names, name.text))
			*vec_push(names) = name;
	}
	freeifaddrs(list);
	if (names->n > first)
		qsort(names->at + first, names->n - first, sizeof(*names->at), name_compare);
	return 0;
}

/* A device that is made anew under its old name has a new inode. */
uint64_t nic_rdma_stamp(const struct netns *netns)
{
	char *path = xasprintf(RDMA_CLASS, netns_sysfs(netns));
	DIR *dir = opendir(path);
	uint64_t stamp = 0;

	free(path);
	if (!dir)
		return 0;
	for (const struct dirent *entry; (entry = readdir(dir));)
		stamp += mix64(entry->d_ino);
	closedir(dir);
	return stamp;
}
