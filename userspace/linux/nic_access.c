// SPDX-License-Identifier: GPL-2.0-only
/*
 * A container may have a NIC and yet no use of its RDMA device. Taken for a plain device, it would
 * get the packet actuator, which would wait for ever for packets that the kernel never sees.
 */
#include <infiniband/verbs.h>
#include <stdio.h>

#include "base/util.h"
#include "linux/sys/word.h"
#include "model/roce.h"
#include "linux/nic.h"

static bool gid_file_is_ours(const struct nic *nic, const char *path)
{
	struct addr gid;

	return addr_parse(&gid, file_word(xstrdup(path)).text) && addr_is_routable(&gid) &&
	       addr_equal(&gid, nic_addr(nic, &gid));
}

/* The RDMA device under which sysfs lists one of its addresses; empty if there is none. */
static struct word nic_listed_rdma(const struct nic *nic)
{
	glob_t files = nic_gid_files(nic->netns);
	struct word name = {};

	for (size_t i = 0; i < files.gl_pathc && !*name.text; i++)
		if (gid_file_is_ours(nic, files.gl_pathv[i]))
			sscanf(strstr(files.gl_pathv[i], "/class/"), "/class/infiniband/%63[^/]",
			       name.text);
	globfree(&files);
	return name;
}

static int nic_check_openable(const struct nic *nic, struct error *why)
{
	struct nic listed = *nic;
	struct word name = nic_listed_rdma(nic);
	struct ibv_context *context;

	if (!*name.text)
		return 0;
	memcpy(listed.rdma_name, name.text, sizeof(listed.rdma_name));
	context = nic_open_rdma(&listed, why);
	if (context) {
		ibv_close_device(context);
		return 0;
	}
	return error_set(why,
			 "%s belongs to RDMA device %s, which cannot be opened from here; install "
			 "ibverbs-providers, and give a container /dev/infiniband",
			 nic->name, name.text);
}

/* A table that cannot be read proves nothing. */
static bool udp_port_is_closed(const char *table, unsigned int port)
{
	FILE *file = fopen(table, "re");
	bool closed = file;
	char line[256];

	while (closed && fgets(line, sizeof(line), file)) {
		const char *slot = strchr(line, ':'), *local = slot ? strchr(slot + 1, ':') : NULL;

		closed = !local || strtoul(local + 1, NULL, 16) != port;
	}
	if (file)
		fclose(file);
	return closed;
}

/* The kernel gives Soft-RoCE the GIDs of all devices above its own, though it hears only VLANs. */
static int nic_check_soft(const struct nic *nic, struct error *why)
{
	struct word parent = file_word(
		xasprintf(RDMA_CLASS "%s/parent", netns_sysfs(nic->netns), nic->rdma_name));

	if (udp_port_is_closed("/proc/thread-self/net/udp", ROCE_UDP_PORT))
		return error_set(
			why,
			"Soft-RoCE (%s) does not listen in the network namespace of %s; "
			"run the job in the host's, or on Linux 7.3 give it an rxe device there",
			nic->rdma_name, nic->name);
	if (nic_is_virtual(nic) && *parent.text && strcmp(parent.text, nic_ifname(nic)) != 0)
		return error_set(why,
				 "Soft-RoCE (%s) receives nothing through the %s %s; use %s or a "
				 "VLAN on it",
				 nic->rdma_name, nic->kind, nic->name, parent.text);
	return 0;
}

int nic_check_usable(const struct nic *nic, struct error *why)
{
	if (!nic->rdma_port)
		return nic_check_openable(nic, why);
	return nic->offloaded ? 0 : nic_check_soft(nic, why);
}
