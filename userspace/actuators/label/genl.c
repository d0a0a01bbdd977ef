// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "actuators/label/genl.h"

struct attr_table {
	const struct nlattr **attrs;
	unsigned int max;
};

int genl_open(struct genl *genl, int socket_flags, struct error *err)
{
	int on = 1;

	genl->socket = mnl_socket_open2(NETLINK_GENERIC, SOCK_CLOEXEC | socket_flags);
	if (!genl->socket || mnl_socket_bind(genl->socket, 0, MNL_SOCKET_AUTOPID) ||
	    mnl_socket_setsockopt(genl->socket, NETLINK_CAP_ACK, &on, sizeof(on)) ||
	    mnl_socket_setsockopt(genl->socket, NETLINK_EXT_ACK, &on, sizeof(on)))
		return error_set(err, "cannot open a netlink socket: %s", strerror(errno));
	return 0;
}

void genl_close(struct genl *genl)
{
	if (genl->socket)
		mnl_socket_close(genl->socket);
}

static int attr_table_add(const struct nlattr *attr, void *data)
{
	struct attr_table *table = data;

	if (mnl_attr_get_type(attr) <= table->max)
		table->attrs[mnl_attr_get_type(attr)] = attr;
	return MNL_CB_OK;
}

void genl_parse(const struct nlmsghdr *msg, const struct nlattr **attrs, unsigned int max)
{
	mnl_attr_parse(msg, GENL_HDRLEN, attr_table_add, &(struct attr_table){ attrs, max });
}

void genl_parse_nest(const struct nlattr *nest, const struct nlattr **attrs, unsigned int max)
{
	mnl_attr_parse_nested(nest, attr_table_add, &(struct attr_table){ attrs, max });
}

struct nlmsghdr *genl_request(struct genl *genl, uint16_t family, uint8_t cmd, uint16_t flags)
{
	struct nlmsghdr *msg = mnl_nlmsg_put_header(genl->buffer);
	struct genlmsghdr *header = mnl_nlmsg_put_extra_header(msg, sizeof(*header));

	msg->nlmsg_type = family;
	msg->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
	msg->nlmsg_seq = ++genl->seq;
	header->cmd = cmd;
	return msg;
}

static int genl_fail(struct genl *genl, int code, const struct nlattr *words)
{
	snprintf(genl->reason, sizeof(genl->reason), "%s",
		 words ? mnl_attr_get_str(words) : strerror(code));
	return code;
}

/* An ACK and the end of a dump both start with the result. */
static int genl_result(struct genl *genl, const struct nlmsghdr *msg)
{
	size_t size = msg->nlmsg_type == NLMSG_DONE ? sizeof(int) : sizeof(struct nlmsgerr);
	const struct nlattr *attrs[NLMSGERR_ATTR_MSG + 1] = {};
	const int *result = mnl_nlmsg_get_payload(msg);

	mnl_attr_parse(msg, size, attr_table_add, &(struct attr_table){ attrs, NLMSGERR_ATTR_MSG });
	return *result ? genl_fail(genl, -*result, attrs[NLMSGERR_ATTR_MSG]) : 0;
}

int genl_call(struct genl *genl, mnl_cb_t reply, void *data)
{
	const struct nlmsghdr *msg = (struct nlmsghdr *)genl->buffer;
	int left;

	if (mnl_socket_sendto(genl->socket, msg, msg->nlmsg_len) < 0)
		return genl_fail(genl, errno, NULL);

	while ((left = mnl_socket_recvfrom(genl->socket, genl->buffer, sizeof(genl->buffer))) > 0) {
		for (msg = (struct nlmsghdr *)genl->buffer; mnl_nlmsg_ok(msg, left);
		     msg = mnl_nlmsg_next(msg, &left)) {
			if (msg->nlmsg_seq != genl->seq)
				continue;
			if (msg->nlmsg_type == NLMSG_ERROR || msg->nlmsg_type == NLMSG_DONE)
				return genl_result(genl, msg);
			if (reply)
				reply(msg, data);
		}
	}
	return genl_fail(genl, errno, NULL);
}
