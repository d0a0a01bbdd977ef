/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_SYS_RTNL_H
#define ROCEMP_LINUX_SYS_RTNL_H

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

/* Room for a request with a few attributes. */
union rtnl_request {
	struct nlmsghdr header;
	char room[256];
};

/*
 * Gives the zeroed header of @size bytes that follows netlink's. @flags: NLM_F_DUMP or NLM_F_ACK.
 */
void *rtnl_begin(union rtnl_request *request, uint16_t type, uint16_t flags, size_t size);
/* Calls @take for each message of the reply. Gives 0 or a negative errno. */
int rtnl_ask(const union rtnl_request *request, mnl_cb_t take, void *context);

#endif
