/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ACTUATORS_LABEL_GENL_H
#define ROCEMP_ACTUATORS_LABEL_GENL_H

#include <libmnl/libmnl.h>
#include <linux/genetlink.h>

#include "base/error.h"

/* The most that the kernel puts in one part of a dump. */
#define GENL_BUFFER_SIZE 32768

/* A generic netlink socket with one request at a time. */
struct genl {
	struct mnl_socket *socket;
	uint32_t seq;
	char reason[128]; /* the kernel's words on the last error, or strerror() */
	char buffer[GENL_BUFFER_SIZE] __attribute__((aligned(MNL_ALIGNTO)));
};

int genl_open(struct genl *genl, int socket_flags, struct error *err);
void genl_close(struct genl *genl);

/* Starts a request in the buffer. */
struct nlmsghdr *genl_request(struct genl *genl, uint16_t family, uint8_t cmd, uint16_t flags);
/* Sends it, and gives each reply to @reply, which may be NULL. Returns 0 or an errno. */
int genl_call(struct genl *genl, mnl_cb_t reply, void *data);

/* These index attributes by type, up to @max. Absent ones stay as they were. */
void genl_parse(const struct nlmsghdr *msg, const struct nlattr **attrs, unsigned int max);
void genl_parse_nest(const struct nlattr *nest, const struct nlattr **attrs, unsigned int max);

#endif
