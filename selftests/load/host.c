// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <string.h>

#include "base/addr.h"
#include "base/number.h"
#include "selftests/load/load.h"

#define HOST_MAX_GIDS 64
/* rxe's limit. Only timed arrivals have more slots, and few of those are in use at once. */
#define HOST_MAX_CQES 32767

/* A host as the user named it: by its address or, if that is none, by number. */
struct wanted {
	struct addr addr;
	uint64_t number;
	int family;
};

static bool host_is_wanted(const struct host *host, const struct wanted *wanted)
{
	struct addr addr = addr_from_raw(AF_INET6, host->gid.gid.raw);

	if (host->gid.gid_type != IBV_GID_TYPE_ROCE_V2)
		return false;
	if (!addr_is_none(&wanted->addr))
		return addr_equal(&addr, &wanted->addr);
	return host->number == wanted->number && addr_family(&addr) == wanted->family &&
	       !IN6_IS_ADDR_LINKLOCAL(host->gid.gid.raw);
}

/* Lists every GID of every rxe device, each as a host that is not yet started. */
static void host_list(struct load *load)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	if (!devices)
		return;
	for (struct ibv_device **device = devices; *device; device++) {
		const char *name = ibv_get_device_name(*device);
		struct ibv_gid_entry gids[HOST_MAX_GIDS];
		struct ibv_context *verbs;
		uint64_t number;
		ssize_t n;

		if (strncmp(name, "rxe", 3) != 0 ||
		    number_parse(&number, name + 3, 0, UINT32_MAX, name, &load->err))
			continue;
		verbs = ibv_open_device(*device);
		n = verbs ? ibv_query_gid_table(verbs, gids, ARRAY_SIZE(gids), 0) : 0;
		for (ssize_t i = 0; i < n; i++)
			*vec_push(&load->hosts) =
				(struct host){ .number = number, .verbs = verbs, .gid = gids[i] };
	}
	ibv_free_device_list(devices);
}

int host_find(struct load *load, const char *name)
{
	struct wanted wanted = { .family = load->config.ipv6 ? AF_INET6 : AF_INET };

	if (!addr_parse(&wanted.addr, name) &&
	    number_parse(&wanted.number, name + (*name == 'h'), 0, UINT32_MAX, "host", &load->err))
		return -1;
	if (!load->hosts.n)
		host_list(load);
	for (size_t i = 0; i < load->hosts.n; i++)
		if (host_is_wanted(&load->hosts.at[i], &wanted))
			return (int)i;
	return error_set(
		&load->err,
		"no rxe device has a routable GID for host %s; check --ipv6 and 'rdma link'", name);
}

int host_start(struct load *load, struct host *host)
{
	struct ibv_port_attr port;

	if (!host->nr_slots)
		return 0;
	errno = ibv_query_port(host->verbs, 1, &port);
	if (errno)
		goto fail;
	host->mtu = port.active_mtu;
	host->pd = ibv_alloc_pd(host->verbs);
	if (!host->pd)
		goto fail;
	host->source = ibv_reg_mr(host->pd, load->source, load->config.message + LOAD_NR_OFFSETS,
				  IBV_ACCESS_REMOTE_READ);
	if (!host->source)
		goto fail;
	host->channel = ibv_create_comp_channel(host->verbs);
	if (!host->channel)
		goto fail;
	host->cq = ibv_create_cq(host->verbs, (int)MIN(2 * host->nr_slots, HOST_MAX_CQES), NULL,
				 host->channel, 0);
	if (host->cq && !ibv_req_notify_cq(host->cq, 0))
		return 0;
fail:
	return error_set(&load->err, "cannot set up rxe%u: %s", host->number, strerror(errno));
}
