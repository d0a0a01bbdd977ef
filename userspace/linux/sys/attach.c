// SPDX-License-Identifier: GPL-2.0-only
/* It speaks netlink itself, as the libbpf of Debian 11 and Ubuntu 22.04 lacks the calls for this.
 */
#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <errno.h>
#include <linux/ethtool.h>
#include <linux/if_ether.h>
#include <linux/if_link.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "linux/sys/attach.h"
#include "linux/sys/netns.h"
#include "linux/sys/rtnl.h"
#include "base/util.h"

/*
 * Our programs end no search, so they should come early: before the priorities that tc chooses by
 * itself, yet clear of the low ones that other tools take for granted.
 */
#define TC_FIRST_PRIORITY 4791
#define TC_NR_PRIORITIES 16
#define MAX_MAPS 64 /* the kernel's limit for one program */

const char *attach_hook_name(enum attach_hook hook)
{
	static const char *const names[] = {
		[ATTACH_XDP_NATIVE] = "native XDP",
		[ATTACH_XDP_GENERIC] = "generic XDP",
		[ATTACH_TC_INGRESS] = "tc ingress",
		[ATTACH_TC_EGRESS] = "tc egress",
	};

	return names[hook];
}

/*
 * Generic XDP is no faster than tc, so it is no fallback. But native XDP on a veth adds a queue
 * that can overflow, and loses what it sends back unless the far end has GRO.
 */
enum attach_hook attach_xdp_hook(const char *ifname)
{
	struct ethtool_drvinfo info = { .cmd = ETHTOOL_GDRVINFO };
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { .ifr_data = (void *)&info };

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", ifname);
	ioctl(fd, SIOCETHTOOL, &request);
	close(fd);
	return strcmp(info.driver, "veth") ? ATTACH_XDP_NATIVE : ATTACH_XDP_GENERIC;
}

static bool is_xdp(const struct attachment *at)
{
	return at->hook == ATTACH_XDP_NATIVE || at->hook == ATTACH_XDP_GENERIC;
}

static int xdp_mode(const struct attachment *at)
{
	return at->hook == ATTACH_XDP_NATIVE ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;
}

static struct bpf_map_info map_info(int fd)
{
	struct bpf_map_info info = {};
	uint32_t size = sizeof(info);

	bpf_obj_get_info_by_fd(fd, &info, &size);
	return info;
}

int attach_map_fd(const struct attachment *at, const char *name)
{
	uint32_t ids[MAX_MAPS];
	struct bpf_prog_info info = { .nr_map_ids = MAX_MAPS, .map_ids = (uintptr_t)ids };
	uint32_t size = sizeof(info);
	int fd = bpf_prog_get_fd_by_id(at->prog_id), failed;

	if (fd < 0)
		return -1;
	failed = bpf_obj_get_info_by_fd(fd, &info, &size);
	close(fd);
	for (uint32_t i = 0; !failed && i < MIN(info.nr_map_ids, MAX_MAPS); i++) {
		fd = bpf_map_get_fd_by_id(ids[i]);
		if (fd < 0)
			continue;
		if (!strncmp(map_info(fd).name, name, BPF_OBJ_NAME_LEN - 1))
			return fd;
		close(fd);
	}
	return -1;
}

static bool uses_map(const struct attachment *at, const char *name)
{
	int fd = attach_map_fd(at, name);

	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

struct search {
	struct attachment *at;
	const char *map;
};

static uint32_t filter_prog_id(const struct nlmsghdr *nlh)
{
	const struct nlattr *attr, *option;
	const char *kind = "";

	mnl_attr_for_each(attr, nlh, sizeof(struct tcmsg)) {
		if (mnl_attr_get_type(attr) == TCA_KIND)
			kind = mnl_attr_get_str(attr);
		if (mnl_attr_get_type(attr) != TCA_OPTIONS || strcmp(kind, "bpf") != 0)
			continue;
		mnl_attr_for_each_nested(option, attr) {
			if (mnl_attr_get_type(option) == TCA_BPF_ID)
				return mnl_attr_get_u32(option);
		}
	}
	return 0;
}

static void filter_read(struct attachment *at, const struct nlmsghdr *nlh)
{
	const struct tcmsg *tcm = mnl_nlmsg_get_payload(nlh);

	at->prog_id = filter_prog_id(nlh);
	at->priority = TC_H_MAJ(tcm->tcm_info) >> 16;
	at->handle = tcm->tcm_handle;
}

static int filter_take(const struct nlmsghdr *nlh, void *at)
{
	filter_read(at, nlh);
	return MNL_CB_OK;
}

static int filter_seen(const struct nlmsghdr *nlh, void *data)
{
	struct search *search = data;
	struct attachment at = *search->at;

	filter_read(&at, nlh);
	if (!at.prog_id || !uses_map(&at, search->map))
		return MNL_CB_OK;
	*search->at = at;
	return MNL_CB_STOP;
}

/* With no priority, it is about all filters of the hook. */
static void tc_begin(union rtnl_request *request, const struct attachment *at, uint16_t type,
		     uint16_t flags)
{
	struct tcmsg *tcm = rtnl_begin(request, type, flags, sizeof(*tcm));

	tcm->tcm_ifindex = (int)at->ifindex;
	tcm->tcm_parent = TC_H_MAKE(TC_H_CLSACT, at->hook == ATTACH_TC_EGRESS ? TC_H_MIN_EGRESS :
										TC_H_MIN_INGRESS);
	if (!at->priority)
		return;
	tcm->tcm_handle = at->handle;
	tcm->tcm_info = TC_H_MAKE(at->priority << 16, htons(ETH_P_ALL));
	mnl_attr_put_strz(&request->header, TCA_KIND, "bpf");
}

static int tc_find(struct attachment *at, const char *map)
{
	union rtnl_request request;

	tc_begin(&request, at, RTM_GETTFILTER, NLM_F_DUMP);
	return rtnl_ask(&request, filter_seen, &(struct search){ at, map });
}

/* Whether the filter of that priority and handle at @hook runs our program. */
static bool tc_holds(const struct attachment *at, enum attach_hook hook)
{
	struct attachment found = *at;
	union rtnl_request request;

	found.hook = hook;
	found.prog_id = 0;
	tc_begin(&request, &found, RTM_GETTFILTER, NLM_F_ACK);
	return !rtnl_ask(&request, filter_take, &found) && found.prog_id == at->prog_id;
}

/* @how is NLM_F_EXCL or NLM_F_REPLACE. The kernel echoes the filter, with its handle. */
static int tc_set(struct attachment *at, int prog_fd, uint16_t how)
{
	struct bpf_prog_info info = {};
	uint32_t size = sizeof(info);
	char name[sizeof(info.name) + sizeof(":[4294967295]")];
	union rtnl_request request;
	struct nlattr *options;

	if (bpf_obj_get_info_by_fd(prog_fd, &info, &size))
		return -errno;
	snprintf(name, sizeof(name), "%s:[%u]", info.name, info.id);
	tc_begin(&request, at, RTM_NEWTFILTER, NLM_F_ACK | NLM_F_ECHO | NLM_F_CREATE | how);
	options = mnl_attr_nest_start(&request.header, TCA_OPTIONS);
	mnl_attr_put_u32(&request.header, TCA_BPF_FD, prog_fd);
	mnl_attr_put_strz(&request.header, TCA_BPF_NAME, name);
	mnl_attr_put_u32(&request.header, TCA_BPF_FLAGS, TCA_BPF_FLAG_ACT_DIRECT);
	mnl_attr_nest_end(&request.header, options);
	return rtnl_ask(&request, filter_take, at);
}

static int xdp_take(const struct nlmsghdr *nlh, void *context)
{
	struct attachment *at = context;
	uint16_t wanted =
		at->hook == ATTACH_XDP_NATIVE ? IFLA_XDP_DRV_PROG_ID : IFLA_XDP_SKB_PROG_ID;
	const struct nlattr *attr, *field;

	at->prog_id = 0;
	mnl_attr_for_each(attr, nlh, sizeof(struct ifinfomsg)) {
		if (mnl_attr_get_type(attr) != IFLA_XDP)
			continue;
		mnl_attr_for_each_nested(field, attr) {
			if (mnl_attr_get_type(field) == wanted)
				at->prog_id = mnl_attr_get_u32(field);
		}
	}
	return MNL_CB_OK;
}

static void xdp_begin(union rtnl_request *request, const struct attachment *at, uint16_t type)
{
	struct ifinfomsg *msg = rtnl_begin(request, type, NLM_F_ACK, sizeof(*msg));

	msg->ifi_index = (int)at->ifindex;
}

/* A device that has gone has no program. */
static int xdp_query(struct attachment *at)
{
	union rtnl_request request;
	int result;

	xdp_begin(&request, at, RTM_GETLINK);
	result = rtnl_ask(&request, xdp_take, at);
	return result == -ENODEV ? 0 : result;
}

/* Puts @prog_fd, or nothing if it is -1, in the place of at->prog_id, or of nothing if that is 0.
 */
static int xdp_set(struct attachment *at, int prog_fd)
{
	int old_fd = at->prog_id ? bpf_prog_get_fd_by_id(at->prog_id) : -1, result;
	union rtnl_request request;
	struct nlattr *xdp;

	if (at->prog_id && old_fd < 0)
		return -errno;
	xdp_begin(&request, at, RTM_SETLINK);
	xdp = mnl_attr_nest_start(&request.header, IFLA_XDP);
	mnl_attr_put_u32(&request.header, IFLA_XDP_FD, prog_fd);
	mnl_attr_put_u32(&request.header, IFLA_XDP_FLAGS, xdp_mode(at) | XDP_FLAGS_REPLACE);
	mnl_attr_put_u32(&request.header, IFLA_XDP_EXPECTED_FD, old_fd);
	mnl_attr_nest_end(&request.header, xdp);
	result = rtnl_ask(&request, NULL, NULL);
	if (old_fd >= 0)
		close(old_fd);
	return result ?: xdp_query(at);
}

static int xdp_find(struct attachment *at, const char *map)
{
	int result = xdp_query(at);

	if (result || (at->prog_id && !uses_map(at, map)))
		at->prog_id = 0;
	return result;
}

int attach_find(struct attachment *at, unsigned int ifindex, enum attach_hook hook, const char *map,
		struct error *err)
{
	int result;

	*at = (struct attachment){ .netns = netns_current(), .ifindex = ifindex, .hook = hook };
	result = is_xdp(at) ? xdp_find(at, map) : tc_find(at, map);
	if (result)
		return error_set(err, "cannot list the programs at %s: %s", attach_hook_name(hook),
				 strerror(-result));
	return !!at->prog_id;
}

static int share_map(struct bpf_map *map, int fd, struct error *err)
{
	struct bpf_map_info info = map_info(fd);

	if (bpf_map__fd(map) >= 0) {
		if (map_info(bpf_map__fd(map)).id == info.id)
			return 0;
		return error_set(err, "was loaded apart from the others, with its own maps");
	}
	if (info.type != bpf_map__type(map) || info.key_size != bpf_map__key_size(map) ||
	    info.value_size != bpf_map__value_size(map) ||
	    info.max_entries != bpf_map__max_entries(map))
		return error_set(err, "is of another version: its map %s differs", info.name);
	if (bpf_map__reuse_fd(map, fd))
		return error_set(err, "cannot share its map %s: %m", info.name);
	return 0;
}

int attach_share_maps(const struct attachment *at, struct bpf_object *obj, struct error *err)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, obj) {
		int fd, failed;

		/* Constants need no sharing, and their map's name depends on the loader. */
		if (bpf_map__map_flags(map) & BPF_F_RDONLY_PROG)
			continue;
		fd = attach_map_fd(at, bpf_map__name(map));
		if (fd < 0)
			continue;
		failed = share_map(map, fd, err);
		close(fd);
		if (failed)
			return -1;
	}
	return 0;
}

static int tc_add_qdisc(const struct attachment *at)
{
	union rtnl_request request;
	struct tcmsg *tcm = rtnl_begin(&request, RTM_NEWQDISC,
				       NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL, sizeof(*tcm));

	tcm->tcm_ifindex = (int)at->ifindex;
	tcm->tcm_parent = TC_H_CLSACT;
	tcm->tcm_handle = TC_H_MAKE(TC_H_CLSACT, 0);
	mnl_attr_put_strz(&request.header, TCA_KIND, "clsact");
	return rtnl_ask(&request, NULL, NULL);
}

static int tc_add(struct attachment *at, int prog_fd)
{
	int result = tc_add_qdisc(at);

	if (result && result != -EEXIST)
		return result;
	/* A priority that holds another kind of filter gives EINVAL. The kernel picks the handle.
	 */
	for (uint32_t i = 0; i < TC_NR_PRIORITIES; i++) {
		at->priority = TC_FIRST_PRIORITY + i;
		result = tc_set(at, prog_fd, NLM_F_EXCL);
		if (result != -EINVAL)
			break;
	}
	return result;
}

/* The old "ingress" qdisc has clsact's handle, and would run an egress filter on what arrives. */
static bool tc_is_misplaced(const struct attachment *at)
{
	return at->hook == ATTACH_TC_EGRESS && tc_holds(at, ATTACH_TC_INGRESS);
}

int attach_add(struct attachment *at, unsigned int ifindex, enum attach_hook hook, int prog_fd,
	       struct error *err)
{
	const char *name = attach_hook_name(hook);
	int result;

	*at = (struct attachment){ .netns = netns_current(), .ifindex = ifindex, .hook = hook };
	result = is_xdp(at) ? xdp_set(at, prog_fd) : tc_add(at, prog_fd);
	if (!result && tc_is_misplaced(at)) {
		attach_remove(at);
		return error_set(err, "its \"ingress\" qdisc has no egress hook; "
				      "replace that qdisc with clsact");
	}
	if (!result)
		return 0;
	at->prog_id = 0;
	if (is_xdp(at) && (result == -EBUSY || result == -EEXIST))
		return error_set(err, "%s is taken by another program", name);
	if (is_xdp(at) && (result == -ERANGE || result == -EINVAL))
		return error_set(err, "the driver refuses %s with this MTU or these settings",
				 name);
	return error_set(err, "cannot attach at %s: %s", name, strerror(-result));
}

int attach_replace(struct attachment *at, int prog_fd, struct error *err)
{
	NETNS_SCOPE(at->netns);
	int result = is_xdp(at) ? xdp_set(at, prog_fd) : tc_set(at, prog_fd, NLM_F_REPLACE);

	if (result)
		return error_set(err, "cannot replace the program at %s: %s",
				 attach_hook_name(at->hook), strerror(-result));
	return 0;
}

static void tc_remove(const struct attachment *at)
{
	union rtnl_request request;

	if (!tc_holds(at, at->hook))
		return;
	tc_begin(&request, at, RTM_DELTFILTER, NLM_F_ACK);
	rtnl_ask(&request, NULL, NULL);
}

void attach_remove(struct attachment *at)
{
	NETNS_SCOPE(at->netns);

	if (at->prog_id && is_xdp(at))
		xdp_set(at, -1);
	else if (at->prog_id)
		tc_remove(at);
	at->prog_id = 0;
}

uint64_t attach_counter(int map_fd, uint32_t index)
{
	int nr_cpus = MAX(libbpf_num_possible_cpus(), 1);
	uint64_t *values = xcalloc(nr_cpus, sizeof(*values)), sum = 0;

	bpf_map_lookup_elem(map_fd, &index, values);
	for (int cpu = 0; cpu < nr_cpus; cpu++)
		sum += values[cpu];
	free(values);
	return sum;
}
