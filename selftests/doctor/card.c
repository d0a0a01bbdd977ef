// SPDX-License-Identifier: GPL-2.0-only
/*
 * Preloaded, this stands for libibverbs on a host with one hardware NIC, card0. It can be looked
 * at, and no more. CARD_GID is its RoCEv2 GID, and CARD_IFINDEX the index of that GID's network
 * device.
 */
#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <stdlib.h>

static struct ibv_device card = { .name = "card0" };
static struct ibv_device *cards[] = { &card, NULL };
static struct ibv_context card_context = { .device = &card };

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	return cards;
}

void ibv_free_device_list(struct ibv_device **list)
{
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	return &card_context;
}

int ibv_close_device(struct ibv_context *context)
{
	return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	*device_attr = (struct ibv_device_attr){ .vendor_id = 1 };
	return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
			     size_t max_entries, uint32_t flags, size_t entry_size)
{
	*entries = (struct ibv_gid_entry){
		.gid_index = 3,
		.port_num = 1,
		.gid_type = IBV_GID_TYPE_ROCE_V2,
		.ndev_ifindex = strtoul(getenv("CARD_IFINDEX") ?: "0", NULL, 10),
	};
	return inet_pton(AF_INET6, getenv("CARD_GID") ?: "", entries->gid.raw);
}
