// SPDX-License-Identifier: GPL-2.0-only
/*
 * A change of carrier or of a GID's index is only noted. After any greater change the device is
 * closed and opened again, and the jobs are read back from the store, just as after a restart.
 */
#include "linux/nic_monitor.h"

#include <errno.h>
#include <unistd.h>

#include "engine/paths/alt_nic.h"
#include "engine/jobs/job.h"
#include "engine/state/request.h"
#include "engine/jobs/store.h"
#include "linux/loop.h"
#include "linux/rtnl.h"
#include "linux/nic.h"

/* One change makes several events. */
#define SETTLE_DELAY (10 * USEC_PER_MSEC)
/* GIDs and RDMA devices come and go with no event. */
#define POLL_GAP (2 * USEC_PER_SEC)

struct followed {
	struct device *device; /* NULL while it is absent */
	struct error absence;
	bool stirred; /* an event may bear on it */
};

struct follow {
	struct agent *agent;
	sd_event_source *events, *timer;
	struct followed devs[AGENT_MAX_DEVICES];
};

const char *follow_absence(const struct follow *follow, size_t n)
{
	return follow->devs[n].device ? NULL : follow->devs[n].absence.text;
}

static void follow_drop_jobs(struct agent *agent)
{
	vec_for_each(job, &agent->jobs)
		job_free(*job);
	agent->jobs.n = 0;
}

static void follow_list_devices(struct follow *follow)
{
	struct agent *agent = follow->agent;

	agent->devices.n = 0;
	for (size_t i = 0; i < agent->config.nr_devs; i++)
		if (follow->devs[i].device)
			*vec_push(&agent->devices) = follow->devs[i].device;
}

/* @device may be NULL. No job may point at a device that goes, and none knows one that comes. */
static void follow_replace(struct follow *follow, struct followed *dev, struct device *device)
{
	struct device *old = dev->device;
	struct error err;

	follow_drop_jobs(follow->agent);
	dev->device = device;
	follow_list_devices(follow);
	/* Under another name it is no longer ours, and nobody would take its rules away. */
	if (old)
		device_free(old, if_nametoindex(old->nic.name) == old->nic.ifindex);
	if (store_load(follow->agent, &err))
		agent_log("%s", err.text);
}

static int follow_reopen(struct follow *follow, size_t n, struct error *err)
{
	struct followed *dev = &follow->devs[n];
	struct device *device = device_new(follow->agent, follow->agent->config.devs[n], err);

	if (!device)
		return -1;
	follow_replace(follow, dev, device);
	if (device_start(device, err) || configure_device(device, err)) {
		follow_replace(follow, dev, NULL);
		return -1;
	}
	agent_log("%s: ready again", device->nic.name);
	dev->absence = (struct error){};
	return 0;
}

static void device_note(struct device *device, const struct nic *nic)
{
	const struct nic old = device->nic;

	device->nic = *nic;
	if (old.up != nic->up)
		agent_log("%s: the link is %s", nic->name, nic->up ? "up" : "down");
	for (unsigned int i = 0; i < nic->bond.nr_members; i++)
		if (old.bond.members[i].up != nic->bond.members[i].up)
			agent_log("%s: member %s is %s", nic->name, nic->bond.members[i].name,
				  nic->bond.members[i].up ? "up" : "down");
	vec_for_each(other, &device->agent->devices)
		if (old.up && !nic->up)
			borrow_forget((*other)->borrow, device);
	if (old.up != nic->up || bond_members_up(&old.bond) != bond_members_up(&nic->bond))
		tracer_follow_link(device->tracer);
}

static void follow_look(struct follow *follow, size_t n)
{
	const char *name = follow->agent->config.devs[n];
	struct followed *dev = &follow->devs[n];
	struct error err;
	struct nic nic;
	int ret = nic_discover(&nic, name, &err);

	if (!ret && dev->device && nic_is_same(&dev->device->nic, &nic)) {
		device_note(dev->device, &nic);
		return;
	}
	if (dev->device)
		follow_replace(follow, dev, NULL);
	if (!ret && !follow_reopen(follow, n, &err))
		return;
	if (strcmp(err.text, dev->absence.text) != 0)
		agent_log("%s: not served for now: %s", name, err.text);
	dev->absence = err;
}

static int follow_tick(sd_event_source *source, uint64_t usec, void *context)
{
	struct follow *follow = context;

	for (size_t i = 0; i < follow->agent->config.nr_devs; i++) {
		struct followed *dev = &follow->devs[i];

		if (dev->stirred || !dev->device || !nic_gids_hold(&dev->device->nic))
			follow_look(follow, i);
		dev->stirred = false;
	}
	loop_arm(source, POLL_GAP);
	return 0;
}

/* Index 0 stands for any. Any device may have just joined a bond. */
static void follow_stir(struct follow *follow, unsigned int ifindex)
{
	for (size_t i = 0; i < follow->agent->config.nr_devs; i++) {
		const struct device *device = follow->devs[i].device;

		if (device && ifindex && ifindex != device->nic.ifindex &&
		    !device->nic.bond.ifindex)
			continue;
		follow->devs[i].stirred = true;
		loop_hasten(follow->timer, SETTLE_DELAY);
	}
}

_Static_assert(offsetof(struct ifinfomsg, ifi_index) == offsetof(struct ifaddrmsg, ifa_index),
	       "events about links and addresses are read alike");

static int follow_read(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct {
		struct nlmsghdr header;
		struct ifaddrmsg msg;
	} event = {};

	/* If events were lost, the index stays 0. */
	if (recv(fd, &event, sizeof(event), 0) >= 0 || errno == ENOBUFS)
		follow_stir(context, event.msg.ifa_index);
	return 0;
}

struct follow *follow_open(struct agent *agent, struct error *err)
{
	struct sockaddr_nl sa = {
		.nl_family = AF_NETLINK,
		.nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
	};
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
	struct follow *follow;

	if (fd < 0 || bind(fd, (struct sockaddr *)&sa, sizeof(sa))) {
		error_set(err, "cannot listen for link changes: %s; allow AF_NETLINK",
			  strerror(errno));
		if (fd >= 0)
			close(fd);
		return NULL;
	}
	follow = xcalloc(1, sizeof(*follow));
	follow->agent = agent;
	for (size_t i = 0; i < agent->devices.n; i++)
		follow->devs[i].device = agent->devices.at[i];
	follow->events = loop_watch(agent->loop, fd, follow_read, follow);
	follow->timer = loop_timer(agent->loop, follow_tick, follow);
	/* Something may have changed while the devices started. */
	follow_stir(follow, 0);
	return follow;
}

void follow_close(struct follow *follow)
{
	if (!follow)
		return;
	sd_event_source_disable_unref(follow->events);
	sd_event_source_disable_unref(follow->timer);
	free(follow);
}
