// SPDX-License-Identifier: GPL-2.0-only
/*
 * rocemp-genl-try DEV: sends every command number to the module's netlink family, and lists those
 * that are neither unknown nor forbidden. For root, that empties the device's table.
 *
 * rocemp-genl-try DEV PEER: commits one rule for PEER, with no lease.
 */
#include <errno.h>
#include <net/if.h>
#include <stdio.h>

#include "actuators/label/genl.h"
#include "kmod/uapi/rocemp.h"
#include "base/addr.h"

static struct genl genl;
static uint16_t family;
static uint32_t group;

static int take_family(const struct nlmsghdr *msg, void *data)
{
	const struct nlattr *attrs[CTRL_ATTR_MAX + 1] = {};
	const struct nlattr *first[CTRL_ATTR_MCAST_GRP_MAX + 1] = {};

	genl_parse(msg, attrs, CTRL_ATTR_MAX);
	genl_parse_nest(mnl_attr_get_payload(attrs[CTRL_ATTR_MCAST_GROUPS]), first,
			CTRL_ATTR_MCAST_GRP_MAX);
	family = mnl_attr_get_u16(attrs[CTRL_ATTR_FAMILY_ID]);
	group = mnl_attr_get_u32(first[CTRL_ATTR_MCAST_GRP_ID]);
	return MNL_CB_OK;
}

static void try(uint8_t command, uint16_t flags, unsigned int ifindex)
{
	int code;

	mnl_attr_put_u32(genl_request(&genl, family, command, flags), ROCEMP_A_IFINDEX, ifindex);
	code = genl_call(&genl, NULL, NULL);
	if (code != EPERM && code != EOPNOTSUPP)
		printf("command %u\n", command);
}

static int commit_rule(unsigned int ifindex, const struct addr *peer)
{
	for (int cmd = ROCEMP_CMD_RULES_BEGIN; cmd <= ROCEMP_CMD_RULES_COMMIT; cmd++) {
		struct nlmsghdr *msg = genl_request(&genl, family, cmd, 0);

		mnl_attr_put_u32(msg, ROCEMP_A_IFINDEX, ifindex);
		if (cmd == ROCEMP_CMD_RULES_ADD) {
			struct nlattr *rule = mnl_attr_nest_start(msg, ROCEMP_A_RULE);

			mnl_attr_put(msg, ROCEMP_A_RULE_PEER, sizeof(*peer), peer);
			mnl_attr_put_u16(msg, ROCEMP_A_RULE_PORTS, ROCEMP_MIN_PORT);
			mnl_attr_nest_end(msg, rule);
		}
		if (genl_call(&genl, NULL, NULL)) {
			fprintf(stderr, "command %d: %s\n", cmd, genl.reason);
			return 1;
		}
	}
	return 0;
}

int main(int argc, char **argv)
{
	unsigned int ifindex = argc == 2 || argc == 3 ? if_nametoindex(argv[1]) : 0;
	struct addr peer;
	struct error err;

	if (ifindex && !genl_open(&genl, 0, &err)) {
		mnl_attr_put_strz(genl_request(&genl, GENL_ID_CTRL, CTRL_CMD_GETFAMILY, 0),
				  CTRL_ATTR_FAMILY_NAME, ROCEMP_GENL_NAME);
		genl_call(&genl, take_family, NULL);
	}
	if (!family || (argc == 3 && !addr_parse(&peer, argv[2]))) {
		fputs("Usage: rocemp-genl-try DEV [PEER], with the module loaded\n", stderr);
		return 1;
	}
	if (argc == 3)
		return commit_rule(ifindex, &peer);
	for (unsigned int command = 0; command <= UINT8_MAX; command++) {
		try(command, 0, ifindex);
		try(command, NLM_F_DUMP, ifindex);
	}
	if (!mnl_socket_setsockopt(genl.socket, NETLINK_ADD_MEMBERSHIP, &group, sizeof(group)))
		puts("events");
	puts("done");
	return 0;
}
