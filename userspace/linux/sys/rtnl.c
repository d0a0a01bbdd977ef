// SPDX-License-Identifier: GPL-2.0-only
#include "linux/sys/rtnl.h"

#include <errno.h>

void *rtnl_begin(union rtnl_request *request, uint16_t type, uint16_t flags, size_t size)
{
	struct nlmsghdr *nlh = mnl_nlmsg_put_header(request);

	nlh->nlmsg_type = type;
	nlh->nlmsg_flags = NLM_F_REQUEST | flags;
	return mnl_nlmsg_put_extra_header(nlh, size);
}

int rtnl_ask(const union rtnl_request *request, mnl_cb_t take, void *context)
{
	struct mnl_socket *sock = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	_Alignas(struct nlmsghdr) char buffer[32768];
	ssize_t result;

	if (!sock)
		return -errno;
	result = mnl_socket_sendto(sock, request, request->header.nlmsg_len);
	while (result > 0) {
		result = mnl_socket_recvfrom(sock, buffer, sizeof(buffer));
		if (result > 0)
			result = mnl_cb_run(buffer, result, 0, 0, take, context);
	}
	result = result < 0 ? -errno : 0;
	mnl_socket_close(sock);
	return (int)result;
}
