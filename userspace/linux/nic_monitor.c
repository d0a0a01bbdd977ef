// SPDX-License-Identifier: GPL-2.0-only
/*
 * A NIC is settled until a netlink event bears on it, or one of its GIDs changes. It is then
 * discovered anew and shown to the engine, at each tick, until the engine serves it.
 *
 * With --dev auto, a scan adds the network devices that have a RoCE address, and removes those that
 * no longer do. It follows each change of a routable address or of the RDMA devices. It covers
 * each network namespace that is mounted, and lets go of one within a tick of its unmounting.
 */
#include "linux/nic_monitor.h"

#include <errno.h>
#include <poll.h>

#include "linux/nic.h"
#include "linux/sys/rtnl.h"

/* One change makes several events. */
#define SETTLE_DELAY (10 * USEC_PER_MSEC)
/* GIDs and RDMA devices come and go with no event. */
#define POLL_GAP (2 * USEC_PER_SEC)
/* The kernel makes a GID some time after it has announced the address, so we look twice. */
#define LOOKS_PER_EVENT 2
/* A GID may also come with no new address, as when a port joins a bond. */
#define SCAN_GAP (60 * USEC_PER_SEC)

static void monitor_look(struct nic_monitor *monitor, size_t n)
{
	struct monitored_nic *watched = &monitor->nics.at[n];
	const char *ifname = watched->netns ? strchr(watched->name, ':') + 1 : watched->name;
	struct error err;
	struct nic nic;

	if (nic_discover_in(&nic, watched->netns, ifname, &err)) {
		engine_nic_absent(monitor->engine, n, err.text,
				  nic.ifindex != watched->nic.ifindex);
		return;
	}
	watched->nic = nic;
	engine_nic_present(monitor->engine, n, &nic);
}

static bool monitor_has(const struct nic_monitor *monitor, const char *name)
{
	vec_for_each(watched, &monitor->nics)
		if (!strcmp(watched->name, name) || !strcmp(watched->nic.name, name))
			return true;
	return false;
}

static void monitor_add(struct nic_monitor *monitor, const struct netns *netns, const char *name)
{
	struct monitored_nic *watched = vec_push(&monitor->nics);

	*watched = (struct monitored_nic){ xstrdup(name), netns, .looks_due = LOOKS_PER_EVENT };
}

static void monitor_remove(struct nic_monitor *monitor, size_t n)
{
	struct monitored_nic *watched = &monitor->nics.at[n];

	engine_nic_remove(monitor->engine, n);
	free(watched->name);
	memmove(watched, watched + 1, (--monitor->nics.n - n) * sizeof(*watched));
}

static void monitor_scan(struct nic_monitor *monitor)
{
	struct nic_names found = {};
	size_t nr_left_out = 0;

	monitor->scanned_us = io_now(monitor->io);
	vec_for_each(each, &monitor->namespaces) {
		if (nic_list_roce(&found, (*each)->netns)) {
			nic_names_free(&found);
			return;
		}
	}
	for (size_t n = monitor->nics.n; n-- > monitor->config->nr_devs;)
		if (!nic_names_have(&found, monitor->nics.at[n].name))
			monitor_remove(monitor, n);
	vec_for_each(name, &found) {
		if (monitor_has(monitor, name->text))
			continue;
		if (monitor->nics.n == ENGINE_MAX_DEVICES) {
			nr_left_out++;
			continue;
		}
		monitor_add(monitor, name->netns, name->text);
		engine_nic_add(monitor->engine, monitor->nics.at[monitor->nics.n - 1].name);
	}
	if (nr_left_out > monitor->nr_left_out)
		io_log(monitor->io, "%zu RoCE devices are past the limit of %d, and keep ECMP",
		       nr_left_out, ENGINE_MAX_DEVICES);
	monitor->nr_left_out = nr_left_out;
	nic_names_free(&found);
}

_Static_assert(offsetof(struct ifinfomsg, ifi_index) == offsetof(struct ifaddrmsg, ifa_index),
	       "events about links and addresses are read alike");

static int monitor_read(sd_event_source *source, int fd, uint32_t events, void *context)
{
	const struct monitored_netns *where = context;
	struct nic_monitor *monitor = where->monitor;
	struct {
		struct nlmsghdr header;
		struct ifaddrmsg msg;
	} event = {};
	bool lost, matters;

	if (recv(fd, &event, sizeof(event), 0) < 0 && errno != ENOBUFS)
		return 0;
	lost = !event.msg.ifa_index;
	/* A host that runs containers has many events about links and link-local addresses. */
	matters = lost || ((event.header.nlmsg_type == RTM_NEWADDR ||
			    event.header.nlmsg_type == RTM_DELADDR) &&
			   event.msg.ifa_scope < RT_SCOPE_LINK);
	vec_for_each(watched, &monitor->nics) {
		if (watched->netns != where->netns)
			continue;
		/* Any device may have just joined a bond. */
		if (lost || event.msg.ifa_index == watched->nic.ifindex ||
		    watched->nic.bond.ifindex) {
			watched->looks_due = LOOKS_PER_EVENT;
			timer_hasten(&monitor->timer, SETTLE_DELAY);
		}
		matters |= event.msg.ifa_index == watched->nic.ifindex;
	}
	if (matters) {
		monitor->scans_due = LOOKS_PER_EVENT;
		timer_hasten(&monitor->timer, SETTLE_DELAY);
	}
	return 0;
}

static void monitored_netns_free(struct monitored_netns *where)
{
	sd_event_source_disable_unref(where->events);
	netns_close(where->netns);
	free(where);
}

static int events_open(const struct netns *netns)
{
	NETNS_SCOPE(netns);

	return socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
}

/* It takes @netns. */
static int monitor_add_netns(struct nic_monitor *monitor, struct netns *netns, struct error *err)
{
	struct monitored_netns *where = xcalloc(1, sizeof(*where));
	struct sockaddr_nl sa = {
		.nl_family = AF_NETLINK,
		.nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
	};
	int fd = events_open(netns);

	*where = (struct monitored_netns){ monitor, .netns = netns };
	if (fd >= 0)
		where->events = loop_watch(linux_of(monitor->io)->loop, fd, monitor_read, where);
	if (fd < 0 || bind(fd, (struct sockaddr *)&sa, sizeof(sa))) {
		error_set(err, "cannot listen for link changes: %s; allow AF_NETLINK",
			  strerror(errno));
		monitored_netns_free(where);
		return -1;
	}
	*vec_push(&monitor->namespaces) = where;
	monitor->scans_due = LOOKS_PER_EVENT;
	return 0;
}

static void monitor_remove_netns(struct nic_monitor *monitor, size_t i)
{
	struct monitored_netns *where = monitor->namespaces.at[i];

	for (size_t n = monitor->nics.n; n--;)
		if (monitor->nics.at[n].netns == where->netns)
			monitor_remove(monitor, n);
	monitored_netns_free(where);
	monitor->namespaces.at[i] = monitor->namespaces.at[--monitor->namespaces.n];
}

static bool mounts_have(const struct netns_mounts *mounts, const struct netns *netns)
{
	vec_for_each(mount, mounts)
		if (mount->inode == netns->inode && !strcmp(mount->name, netns->name))
			return true;
	return false;
}

static void monitor_enter(struct nic_monitor *monitor, const struct netns_mount *mount)
{
	struct netns *netns;
	struct error err;

	vec_for_each(each, &monitor->namespaces)
		if ((*each)->netns && (*each)->netns->inode == mount->inode)
			return;
	netns = netns_open(mount, &err);
	if (netns && !monitor_add_netns(monitor, netns, &err))
		return;
	if (strcmp(err.text, monitor->why_closed.text) != 0)
		io_log(monitor->io, "%s", err.text);
	monitor->why_closed = err;
}

static void monitor_follow_mounts(struct nic_monitor *monitor)
{
	struct netns_mounts mounts = {};

	netns_list(&mounts);
	for (size_t i = monitor->namespaces.n; --i;)
		if (!mounts_have(&mounts, monitor->namespaces.at[i]->netns))
			monitor_remove_netns(monitor, i);
	vec_for_each(mount, &mounts)
		monitor_enter(monitor, mount);
	netns_mounts_free(&mounts);
}

static void monitor_scan_if_due(struct nic_monitor *monitor)
{
	uint64_t stamp = 0;

	if (monitor->mounts &&
	    poll(&(struct pollfd){ fileno(monitor->mounts), .events = POLLPRI }, 1, 0) > 0)
		monitor_follow_mounts(monitor);
	vec_for_each(each, &monitor->namespaces)
		stamp += nic_rdma_stamp((*each)->netns);
	if (stamp != monitor->rdma_stamp)
		monitor->scans_due = LOOKS_PER_EVENT;
	monitor->rdma_stamp = stamp;
	if (!monitor->scans_due && io_now(monitor->io) - monitor->scanned_us < SCAN_GAP)
		return;
	monitor->scans_due -= !!monitor->scans_due;
	monitor_scan(monitor);
}

static void monitor_tick(void *context)
{
	struct nic_monitor *monitor = context;

	if (monitor->config->finds_devs)
		monitor_scan_if_due(monitor);
	for (size_t n = 0; n < monitor->nics.n; n++) {
		struct monitored_nic *watched = &monitor->nics.at[n];

		if (watched->looks_due || engine_nic_absence(monitor->engine, n) ||
		    !nic_gids_hold(&watched->nic))
			monitor_look(monitor, n);
		else if (nic_has_spare_addr(&watched->nic))
			engine_nic_present(monitor->engine, n, &watched->nic);
		watched->looks_due -= !!watched->looks_due;
	}
	timer_arm(&monitor->timer, POLL_GAP);
}

int nic_monitor_open(struct nic_monitor *monitor, struct linux_io *host,
		     const struct engine_config *config, struct nic *nics, struct error *err)
{
	monitor->io = &host->io;
	monitor->config = config;
	for (size_t i = 0; i < config->nr_devs; i++) {
		if (nic_discover_in(&nics[i], NULL, config->devs[i], err))
			return -1;
		monitor_add(monitor, NULL, config->devs[i]);
		monitor->nics.at[i].nic = nics[i];
	}
	timer_init(&monitor->timer, &host->io, monitor_tick, monitor);
	return monitor_add_netns(monitor, NULL, err);
}

int nic_monitor_start(struct nic_monitor *monitor, struct engine *engine, struct error *err)
{
	monitor->engine = engine;
	/* No NIC is settled yet, as it may have changed before the socket was bound. */
	timer_arm(&monitor->timer, SETTLE_DELAY);
	if (!monitor->config->finds_devs)
		return 0;
	monitor->scans_due = LOOKS_PER_EVENT;
	monitor->mounts = fopen("/proc/self/mounts", "re");
	monitor_follow_mounts(monitor);
	monitor_tick(monitor);
	if (!monitor->nics.n) {
		io_log(monitor->io, "%s", ENGINE_NO_DEVICES);
		return 0;
	}
	for (size_t n = 0; n < monitor->nics.n; n++)
		if (!engine_nic_absence(engine, n))
			return 0;
	/* A pod must not be able to keep the host's agent from starting. */
	return monitor->nics.at[0].netns ? 0 : error_set(err, "%s", engine_nic_absence(engine, 0));
}

void nic_monitor_close(struct nic_monitor *monitor)
{
	vec_for_each(each, &monitor->namespaces)
		monitored_netns_free(*each);
	vec_free(&monitor->namespaces);
	if (monitor->mounts)
		fclose(monitor->mounts);
	timer_free(&monitor->timer);
	vec_for_each(watched, &monitor->nics)
		free(watched->name);
	vec_free(&monitor->nics);
}
