// SPDX-License-Identifier: GPL-2.0-only
/*
 * A NIC is settled until a netlink event bears on it, or one of its GIDs changes. It is then
 * discovered anew and shown to the engine, at each tick, until the engine serves it.
 */
#include "linux/nic_monitor.h"

#include <errno.h>

#include "linux/nic.h"
#include "linux/sys/rtnl.h"

/* One change makes several events. */
#define SETTLE_DELAY (10 * USEC_PER_MSEC)
/* GIDs and RDMA devices come and go with no event. */
#define POLL_GAP (2 * USEC_PER_SEC)

static bool monitor_look(struct nic_monitor *monitor, size_t n)
{
	struct nic *last = &monitor->nics[n], nic;
	struct error err;

	if (nic_discover(&nic, monitor->config->devs[n], &err)) {
		engine_nic_absent(monitor->engine, n, err.text, nic.ifindex != last->ifindex);
		return false;
	}
	*last = nic;
	return engine_nic_present(monitor->engine, n, last);
}

static void monitor_tick(void *context)
{
	struct nic_monitor *monitor = context;

	for (size_t i = 0; i < monitor->config->nr_devs; i++)
		if (!monitor->settled[i] || !nic_gids_hold(&monitor->nics[i]))
			monitor->settled[i] = monitor_look(monitor, i);
	timer_arm(&monitor->timer, POLL_GAP);
}

_Static_assert(offsetof(struct ifinfomsg, ifi_index) == offsetof(struct ifaddrmsg, ifa_index),
	       "events about links and addresses are read alike");

static int monitor_read(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct nic_monitor *monitor = context;
	struct {
		struct nlmsghdr header;
		struct ifaddrmsg msg;
	} event = {};

	if (recv(fd, &event, sizeof(event), 0) < 0 && errno != ENOBUFS)
		return 0;
	for (size_t i = 0; i < monitor->config->nr_devs; i++) {
		const struct nic *nic = &monitor->nics[i];

		/*
		 * If events were lost, the index stays 0. Any device may have just joined a bond.
		 */
		if (!event.msg.ifa_index || event.msg.ifa_index == nic->ifindex ||
		    nic->bond.ifindex)
			monitor->settled[i] = false;
		if (!monitor->settled[i])
			timer_hasten(&monitor->timer, SETTLE_DELAY);
	}
	return 0;
}

int nic_monitor_open(struct nic_monitor *monitor, struct linux_io *host,
		     const struct engine_config *config, struct error *err)
{
	struct sockaddr_nl sa = {
		.nl_family = AF_NETLINK,
		.nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
	};
	int fd;

	monitor->config = config;
	for (size_t i = 0; i < config->nr_devs; i++)
		if (nic_discover(&monitor->nics[i], config->devs[i], err))
			return -1;
	fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
	if (fd >= 0)
		monitor->events = loop_watch(host->loop, fd, monitor_read, monitor);
	if (fd < 0 || bind(fd, (struct sockaddr *)&sa, sizeof(sa)))
		return error_set(err, "cannot listen for link changes: %s; allow AF_NETLINK",
				 strerror(errno));
	/* None is settled yet, as it may have changed before the socket was bound. */
	timer_init(&monitor->timer, &host->io, monitor_tick, monitor);
	timer_arm(&monitor->timer, SETTLE_DELAY);
	return 0;
}

void nic_monitor_close(struct nic_monitor *monitor)
{
	sd_event_source_disable_unref(monitor->events);
	timer_free(&monitor->timer);
}
