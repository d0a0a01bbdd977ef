// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>
#include <net/genetlink.h>
#include <net/sock.h>

#include "compat.h"
#include "netlink.h"
#include "order.h"
#include "qp.h"
#include "rules.h"

static struct genl_family rocemp_family;

static const struct nla_policy rocemp_dev_policy[] = {
	[ROCEMP_A_IFINDEX] = { .type = NLA_U32 },
};

/* Older kernels take this by a pointer that is not const. */
static struct netlink_range_validation rocemp_lease_range = { .min = 1,
							      .max = ROCEMP_MAX_LEASE_MS };

static const struct nla_policy rocemp_lease_policy[] = {
	[ROCEMP_A_IFINDEX] = { .type = NLA_U32 },
	[ROCEMP_A_LEASE_MS] = NLA_POLICY_FULL_RANGE(NLA_U32, &rocemp_lease_range),
};

/* Rules are checked one by one, so that a bad one can discard the draft. */
static const struct nla_policy rocemp_add_policy[] = {
	[ROCEMP_A_IFINDEX] = { .type = NLA_U32 },
	[ROCEMP_A_RULE] = { .type = NLA_NESTED },
};

static const struct nla_policy rocemp_name_policy[] = {
	[ROCEMP_A_QP_PEER] = NLA_POLICY_EXACT_LEN(sizeof(struct in6_addr)),
	[ROCEMP_A_QP_PEER_QPN] = { .type = NLA_U32 },
};

static const struct nla_policy rocemp_qp_policy[] = {
	[ROCEMP_A_IFINDEX] = { .type = NLA_U32 },
	[ROCEMP_A_QP] = NLA_POLICY_NESTED(rocemp_name_policy),
};

static const struct nla_policy rocemp_driver_policy[] = {
	[ROCEMP_A_IFINDEX] = { .type = NLA_U32 },
	[ROCEMP_A_RDMA_INDEX] = { .type = NLA_U32 },
};

static const struct nla_policy rocemp_move_policy[] = {
	[ROCEMP_A_IFINDEX] = { .type = NLA_U32 },
	[ROCEMP_A_QP] = NLA_POLICY_NESTED(rocemp_name_policy),
	[ROCEMP_A_PORT] = { .type = NLA_U16 },
};

static const struct nla_policy rocemp_rule_policy[] = {
	[ROCEMP_A_RULE_PEER] = NLA_POLICY_EXACT_LEN(sizeof(struct in6_addr)),
	[ROCEMP_A_RULE_PORTS] = { .type = NLA_BINARY, .len = ROCEMP_MAX_PORTS * sizeof(u16) },
};

/* Under RCU. */
static struct rocemp_dev *rocemp_netlink_dev(struct net *net, struct nlattr **attrs,
					     struct netlink_ext_ack *extack)
{
	const struct nlattr *ifindex = attrs ? attrs[ROCEMP_A_IFINDEX] : NULL;
	struct rocemp_dev *dev =
		ifindex ? rocemp_dev_find_by_index(net, nla_get_u32(ifindex)) : NULL;

	if (!dev)
		NL_SET_ERR_MSG(extack, "not an Ethernet interface of this network namespace");
	return dev;
}

static int rocemp_netlink_run(struct genl_info *info,
			      int (*command)(struct rocemp_dev *dev, struct genl_info *info))
{
	struct rocemp_dev *dev;
	int err;

	mutex_lock(&rocemp_dev_mutex);
	rcu_read_lock();
	dev = rocemp_netlink_dev(genl_info_net(info), info->attrs, info->extack);
	rcu_read_unlock();
	err = dev ? command(dev, info) : -ENODEV;
	mutex_unlock(&rocemp_dev_mutex);
	return err;
}

static bool rocemp_netlink_ports_valid(const struct nlattr *attr)
{
	const u16 *ports = nla_data(attr);
	unsigned int i;

	for (i = 0; i < nla_len(attr) / sizeof(*ports); i++)
		if (ports[i] < ROCEMP_MIN_PORT)
			return false;
	return i && nla_len(attr) == i * sizeof(*ports);
}

static int rocemp_netlink_add_rule(struct rocemp_dev *dev, const struct nlattr *rule,
				   struct netlink_ext_ack *extack)
{
	struct nlattr *attrs[ROCEMP_A_RULE_MAX + 1], *ports;
	int err;

	if (nla_parse_nested(attrs, ROCEMP_A_RULE_MAX, rule, rocemp_rule_policy, extack))
		return -EINVAL;
	ports = attrs[ROCEMP_A_RULE_PORTS];
	if (!attrs[ROCEMP_A_RULE_PEER] || !ports || !rocemp_netlink_ports_valid(ports)) {
		NL_SET_ERR_MSG_ATTR(extack, rule, "a rule needs a peer, and ports from 49152 up");
		return -EINVAL;
	}

	err = rocemp_rules_add(dev, nla_data(attrs[ROCEMP_A_RULE_PEER]), nla_data(ports),
			       nla_len(ports) / sizeof(u16));
	if (err == -EEXIST)
		NL_SET_ERR_MSG_ATTR(extack, rule, "two rules have the same peer");
	else if (err == -E2BIG)
		NL_SET_ERR_MSG(extack, "more than " __stringify(ROCEMP_MAX_RULES) " rules");
	return err;
}

static int rocemp_netlink_add_rules(struct rocemp_dev *dev, struct genl_info *info)
{
	const struct nlattr *attr;
	int left, err;

	nlmsg_for_each_attr(attr, info->nlhdr, GENL_HDRLEN, left) {
		if (nla_type(attr) != ROCEMP_A_RULE)
			continue;
		err = rocemp_netlink_add_rule(dev, attr, info->extack);
		if (err) {
			rocemp_rules_discard(dev);
			return err;
		}
	}
	return 0;
}

/* Returns 0 if the request has no lease. */
static u32 rocemp_netlink_lease_ms(const struct genl_info *info)
{
	const struct nlattr *attr = info->attrs[ROCEMP_A_LEASE_MS];

	return attr ? nla_get_u32(attr) : 0;
}

static int rocemp_netlink_edit_rules(struct rocemp_dev *dev, struct genl_info *info)
{
	if (info->genlhdr->cmd == ROCEMP_CMD_RULES_BEGIN)
		return rocemp_rules_begin(dev, info->snd_portid);
	if (!dev->draft || dev->draft_owner != info->snd_portid) {
		GENL_SET_ERR_MSG(info, "no draft was begun, or another process has replaced it");
		return -ESTALE;
	}
	if (info->genlhdr->cmd == ROCEMP_CMD_RULES_ADD)
		return rocemp_netlink_add_rules(dev, info);
	rocemp_rules_commit(dev, rocemp_netlink_lease_ms(info));
	return 0;
}

static int rocemp_netlink_rules(struct sk_buff *skb, struct genl_info *info)
{
	return rocemp_netlink_run(info, rocemp_netlink_edit_rules);
}

static int rocemp_netlink_renew_rules(struct rocemp_dev *dev, struct genl_info *info)
{
	if (!info->attrs[ROCEMP_A_LEASE_MS]) {
		GENL_SET_ERR_MSG(info, "a renewal needs a lease");
		return -EINVAL;
	}
	rocemp_rules_renew(dev, rocemp_netlink_lease_ms(info));
	return 0;
}

static int rocemp_netlink_renew(struct sk_buff *skb, struct genl_info *info)
{
	return rocemp_netlink_run(info, rocemp_netlink_renew_rules);
}

static int rocemp_netlink_explain_order(struct genl_info *info, int err)
{
	if (err == -EOPNOTSUPP)
		GENL_SET_ERR_MSG(
			info,
			"built without holding and reordering; they need Linux 5.16 and CONFIG_ROCEMP_ORDER=y");
	else if (err == -ESHUTDOWN)
		GENL_SET_ERR_MSG(info, "it is being unloaded");
	return err;
}

static int rocemp_netlink_lease_reorder(struct rocemp_dev *dev, struct genl_info *info)
{
	return rocemp_netlink_explain_order(info,
					    rocemp_order_lease(dev, rocemp_netlink_lease_ms(info)));
}

static int rocemp_netlink_reorder(struct sk_buff *skb, struct genl_info *info)
{
	return rocemp_netlink_run(info, rocemp_netlink_lease_reorder);
}

static int rocemp_netlink_own_holds(struct rocemp_dev *dev, struct genl_info *info)
{
	return rocemp_netlink_explain_order(info, rocemp_order_own_holds(dev, info->snd_portid));
}

static int rocemp_netlink_hold_open(struct sk_buff *skb, struct genl_info *info)
{
	struct sk_buff *reply;
	int ifindex, err;
	void *header;

	err = rocemp_netlink_run(info, rocemp_netlink_own_holds);
	if (err)
		return err;
	ifindex = rocemp_order_open_holddev(genl_info_net(info));
	if (ifindex < 0)
		return ifindex;

	reply = genlmsg_new(nla_total_size(sizeof(u32)), GFP_KERNEL);
	if (!reply)
		return -ENOMEM;
	header = genlmsg_put_reply(reply, info, &rocemp_family, 0, ROCEMP_CMD_HOLD_OPEN);
	if (!header || nla_put_u32(reply, ROCEMP_A_HOLD_IFINDEX, ifindex)) {
		nlmsg_free(reply);
		return -EMSGSIZE;
	}
	genlmsg_end(reply, header);
	return genlmsg_reply(reply, info);
}

static bool rocemp_netlink_put_qp_attrs(struct sk_buff *msg, const struct rocemp_dev *dev,
					const struct rocemp_qp_info *info)
{
	struct nlattr *nest;

	if (nla_put_u32(msg, ROCEMP_A_IFINDEX, dev->ndev->ifindex))
		return false;
	nest = nla_nest_start(msg, ROCEMP_A_QP);
	if (!nest || nla_put_in6_addr(msg, ROCEMP_A_QP_LOCAL, &info->addr[ROCEMP_LOCAL]) ||
	    nla_put_in6_addr(msg, ROCEMP_A_QP_PEER, &info->addr[ROCEMP_PEER]) ||
	    nla_put_u32(msg, ROCEMP_A_QP_QPN, info->qpn[ROCEMP_LOCAL]) ||
	    nla_put_u32(msg, ROCEMP_A_QP_PEER_QPN, info->qpn[ROCEMP_PEER]) ||
	    nla_put_u32(msg, ROCEMP_A_QP_PID, info->pid) ||
	    nla_put_string(msg, ROCEMP_A_QP_COMM, info->comm) ||
	    nla_put_u8(msg, ROCEMP_A_QP_TRAFFIC_CLASS, info->traffic_class) ||
	    nla_put_u8(msg, ROCEMP_A_QP_PRIORITY, info->priority) ||
	    nla_put_u16(msg, ROCEMP_A_QP_PORT, READ_ONCE(info->port)) ||
	    nla_put_u8(msg, ROCEMP_A_QP_MOBILITY, rocemp_qp_mobility(dev, info)) ||
	    (info->role == ROCEMP_RECEIVER && nla_put_flag(msg, ROCEMP_A_QP_RECEIVER)) ||
	    (READ_ONCE(info->steered) && nla_put_flag(msg, ROCEMP_A_QP_STEERED)))
		return false;
	nla_nest_end(msg, nest);
	return true;
}

static int rocemp_netlink_put_qp(struct sk_buff *msg, const struct rocemp_qp *qp, u32 portid,
				 u32 seq, int flags)
{
	void *header = genlmsg_put(msg, portid, seq, &rocemp_family, flags, ROCEMP_CMD_QP_NEW);

	if (!header)
		return -EMSGSIZE;
	if (!rocemp_netlink_put_qp_attrs(msg, qp->dev, &qp->info)) {
		genlmsg_cancel(msg, header);
		return -EMSGSIZE;
	}
	genlmsg_end(msg, header);
	return 0;
}

/* cb->args[0] is the ID to resume from. */
static int rocemp_netlink_dump_qps(struct sk_buff *msg, struct netlink_callback *cb)
{
	struct rocemp_dev *dev;
	struct rocemp_qp *qp;
	unsigned long id;

	rcu_read_lock();
	dev = rocemp_netlink_dev(sock_net(msg->sk), rocemp_dump_attrs(cb), cb->extack);
	if (!dev) {
		rcu_read_unlock();
		return -ENODEV;
	}
	xa_for_each_start(&dev->qps, id, qp, cb->args[0]) {
		if (!READ_ONCE(qp->connector) &&
		    rocemp_netlink_put_qp(msg, qp, NETLINK_CB(cb->skb).portid, cb->nlh->nlmsg_seq,
					  NLM_F_MULTI))
			break;
		cb->args[0] = id + 1;
	}
	rcu_read_unlock();
	return msg->len;
}

/* The message of one QP takes 136 bytes at most. */
#define ROCEMP_QP_MSG_SIZE 192

void rocemp_netlink_announce(const struct rocemp_qp *qp)
{
	struct net *net = dev_net(qp->dev->ndev);
	struct sk_buff *msg;

	if (!ROCEMP_GROUP_IS_PRIVATE)
		return;
	/* An interface that changes namespace dies first, and RCU keeps the old namespace. */
	if (READ_ONCE(qp->dev->dead) || !genl_has_listeners(&rocemp_family, net, 0))
		return;
	msg = genlmsg_new(ROCEMP_QP_MSG_SIZE, GFP_ATOMIC | __GFP_NOWARN);
	if (msg && !rocemp_netlink_put_qp(msg, qp, 0, 0, 0)) {
		genlmsg_multicast_netns(&rocemp_family, net, msg, 0, 0, GFP_ATOMIC);
		return;
	}
	nlmsg_free(msg);
	genl_set_err(&rocemp_family, net, 0, 0, -ENOBUFS);
}

/* Under RCU. Finds the QP that the request names by its peer and the peer's number. */
static int rocemp_netlink_find_qp(struct genl_info *info, struct rocemp_qp **qp)
{
	struct nlattr *name[ARRAY_SIZE(rocemp_name_policy)] = {};
	struct rocemp_dev *dev;
	struct in6_addr peer;

	dev = rocemp_netlink_dev(genl_info_net(info), info->attrs, info->extack);
	if (!dev)
		return -ENODEV;
	if (!info->attrs[ROCEMP_A_QP] ||
	    nla_parse_nested(name, ARRAY_SIZE(name) - 1, info->attrs[ROCEMP_A_QP], NULL, NULL) ||
	    !name[ROCEMP_A_QP_PEER] || !name[ROCEMP_A_QP_PEER_QPN]) {
		GENL_SET_ERR_MSG(info, "name the QP by its peer and the peer's QP number");
		return -EINVAL;
	}
	peer = nla_get_in6_addr(name[ROCEMP_A_QP_PEER]);
	*qp = rocemp_qp_find(dev, &peer, ROCEMP_PEER, nla_get_u32(name[ROCEMP_A_QP_PEER_QPN]));
	return *qp ? 0 : -ESRCH;
}

/* Copies the named QP's record. With @reply, it must be movable, and its message is put there. */
static int rocemp_netlink_read_qp(struct genl_info *info, struct rocemp_qp_info *copy,
				  struct sk_buff *reply)
{
	struct rocemp_qp *qp;
	int err;

	rcu_read_lock();
	err = rocemp_netlink_find_qp(info, &qp) ?: rocemp_qp_read(qp, copy);
	if (!err && reply && rocemp_qp_mobility(qp->dev, copy) != ROCEMP_MOVABLE)
		err = -EOPNOTSUPP;
	if (!err && reply && !rocemp_netlink_put_qp_attrs(reply, qp->dev, copy))
		err = -EMSGSIZE;
	rcu_read_unlock();
	return err;
}

static int rocemp_netlink_move(struct genl_info *info, struct sk_buff *reply)
{
	u16 port = info->attrs[ROCEMP_A_PORT] ? nla_get_u16(info->attrs[ROCEMP_A_PORT]) : 0;
	struct rocemp_qp_info copy;
	int err;

	if (port < ROCEMP_MIN_PORT) {
		GENL_SET_ERR_MSG(info, "a move needs a port from 49152 up");
		return -EINVAL;
	}
	err = rocemp_netlink_read_qp(info, &copy, reply);
	if (err)
		return err;
	if (mutex_lock_killable(&copy.rdev->mutex))
		return -EINTR;
	/* The move before this one may have shown that the driver does not work. */
	err = -EOPNOTSUPP;
	if (READ_ONCE(copy.rdev->mobility) == ROCEMP_MOVABLE)
		err = READ_ONCE(copy.rdev->driver)->move(&copy, port);
	mutex_unlock(&copy.rdev->mutex);
	return err;
}

static int rocemp_netlink_query(struct genl_info *info, struct sk_buff *reply)
{
	const struct rocemp_driver *driver;
	struct rocemp_qp_info copy;
	struct rocemp_psns psns;
	int err;

	err = rocemp_netlink_read_qp(info, &copy, NULL);
	if (err)
		return err;
	driver = READ_ONCE(copy.rdev->driver);
	if (READ_ONCE(copy.rdev->mobility) != ROCEMP_MOVABLE || !driver->query)
		return -EOPNOTSUPP;
	return driver->query(&copy, &psns)				?:
		       nla_put_u32(reply, ROCEMP_A_SEND_PSN, psns.send) ?:
		       nla_put_u32(reply, ROCEMP_A_RECEIVE_PSN, psns.receive);
}

static int rocemp_netlink_put_driver(struct sk_buff *reply, const struct rocemp_rdev *rdev)
{
	if (rocemp_rdev_sets_ports(rdev) && nla_put_flag(reply, ROCEMP_A_SETS_PORTS))
		return -EMSGSIZE;
	return nla_put_u8(reply, ROCEMP_A_MOBILITY, READ_ONCE(rdev->mobility));
}

static int rocemp_netlink_get_driver(struct genl_info *info, struct sk_buff *reply)
{
	const struct nlattr *index = info->attrs[ROCEMP_A_RDMA_INDEX];
	const struct rocemp_rdev *rdev;

	rocemp_for_each_rdev(rdev)
		if (index && rdev->ibdev->index == nla_get_u32(index) &&
		    rdma_dev_access_netns(rdev->ibdev, genl_info_net(info)))
			return rocemp_netlink_put_driver(reply, rdev);
	GENL_SET_ERR_MSG(info, "not an RDMA device of this network namespace");
	return -ENODEV;
}

static int rocemp_netlink_try_driver(struct genl_info *info, struct sk_buff *reply)
{
	const struct rocemp_driver *driver;
	struct rocemp_qp_info copy;
	int ret;

	ret = rocemp_netlink_read_qp(info, &copy, NULL);
	if (ret)
		return ret;
	if (copy.pid != task_tgid_nr(current)) {
		GENL_SET_ERR_MSG(info, "a trial needs a QP of the caller's own");
		return -EACCES;
	}
	if (mutex_lock_killable(&copy.rdev->mutex))
		return -EINTR;
	driver = READ_ONCE(copy.rdev->driver);
	if (driver && driver->try)
		ret = driver->try(&copy);
	if (ret > 0)
		WRITE_ONCE(copy.rdev->mobility, ret);
	mutex_unlock(&copy.rdev->mutex);
	return ret < 0 ? ret : rocemp_netlink_put_driver(reply, copy.rdev);
}

static int rocemp_netlink_call_driver(struct genl_info *info, struct sk_buff *reply)
{
	switch (info->genlhdr->cmd) {
	case ROCEMP_CMD_QP_MOVE:
		return rocemp_netlink_move(info, reply);
	case ROCEMP_CMD_QP_QUERY:
		return rocemp_netlink_query(info, reply);
	case ROCEMP_CMD_DRIVER_GET:
		return rocemp_netlink_get_driver(info, reply);
	default:
		return rocemp_netlink_try_driver(info, reply);
	}
}

static void rocemp_netlink_explain_driver(struct genl_info *info, int err)
{
	if (err == -ESRCH)
		GENL_SET_ERR_MSG(info, "no such QP is connected");
	else if (err == -EOPNOTSUPP)
		GENL_SET_ERR_MSG(info, "the QP's driver cannot do that now");
	else if (err == -EAGAIN)
		GENL_SET_ERR_MSG(info, "the QP is not in state RTS");
	else if (err == -EIO)
		GENL_SET_ERR_MSG(info, "the NIC's firmware refused the command");
	else if (err == -EPROTO)
		GENL_SET_ERR_MSG(info, "the QP does not read back as it was written");
}

static int rocemp_netlink_driver(struct sk_buff *skb, struct genl_info *info)
{
	struct sk_buff *reply = genlmsg_new(ROCEMP_QP_MSG_SIZE, GFP_KERNEL);
	int err = -EMSGSIZE;
	void *header;

	if (!reply)
		return -ENOMEM;
	header = genlmsg_put_reply(reply, info, &rocemp_family, 0, info->genlhdr->cmd);
	if (header) {
		down_read(&rocemp_rdev_rwsem);
		err = rocemp_netlink_call_driver(info, reply);
		up_read(&rocemp_rdev_rwsem);
	}
	if (err) {
		rocemp_netlink_explain_driver(info, err);
		nlmsg_free(reply);
		return err;
	}
	genlmsg_end(reply, header);
	return genlmsg_reply(reply, info);
}

#define ROCEMP_OP(command, attrs, ...)                                     \
	{                                                                  \
		.cmd = command, .flags = GENL_ADMIN_PERM, .policy = attrs, \
		.maxattr = ARRAY_SIZE(attrs) - 1, __VA_ARGS__              \
	}

static const struct genl_ops rocemp_ops[] = {
	ROCEMP_OP(ROCEMP_CMD_RULES_BEGIN, rocemp_dev_policy, .doit = rocemp_netlink_rules),
	ROCEMP_OP(ROCEMP_CMD_RULES_ADD, rocemp_add_policy, .doit = rocemp_netlink_rules),
	ROCEMP_OP(ROCEMP_CMD_RULES_COMMIT, rocemp_lease_policy, .doit = rocemp_netlink_rules),
	ROCEMP_OP(ROCEMP_CMD_QP_GET, rocemp_dev_policy, .dumpit = rocemp_netlink_dump_qps),
	ROCEMP_OP(ROCEMP_CMD_HOLD_OPEN, rocemp_dev_policy, .doit = rocemp_netlink_hold_open),
	ROCEMP_OP(ROCEMP_CMD_RULES_RENEW, rocemp_lease_policy, .doit = rocemp_netlink_renew),
	ROCEMP_OP(ROCEMP_CMD_REORDER, rocemp_lease_policy, .doit = rocemp_netlink_reorder),
	ROCEMP_OP(ROCEMP_CMD_QP_MOVE, rocemp_move_policy, .doit = rocemp_netlink_driver),
	ROCEMP_OP(ROCEMP_CMD_QP_QUERY, rocemp_qp_policy, .doit = rocemp_netlink_driver),
	ROCEMP_OP(ROCEMP_CMD_DRIVER_GET, rocemp_driver_policy, .doit = rocemp_netlink_driver),
	ROCEMP_OP(ROCEMP_CMD_DRIVER_TRY, rocemp_qp_policy, .doit = rocemp_netlink_driver),
};

static const struct genl_multicast_group rocemp_groups[] = {
	{ .name = ROCEMP_GENL_GROUP_QP, ROCEMP_GROUP_FLAGS },
};

static struct genl_family rocemp_family __ro_after_init = {
	.name = ROCEMP_GENL_NAME,
	.version = ROCEMP_GENL_VERSION,
	.module = THIS_MODULE,
	.netnsok = true,
	.parallel_ops = true,
	.ops = rocemp_ops,
	.n_ops = ARRAY_SIZE(rocemp_ops),
	.mcgrps = rocemp_groups,
	.n_mcgrps = ARRAY_SIZE(rocemp_groups),
};

/* Drops the drafts and the holds of a socket that has closed. */
static void rocemp_netlink_disown(const struct net *net, u32 portid)
{
	struct rocemp_dev *dev;
	unsigned int bucket;

	mutex_lock(&rocemp_dev_mutex);
	hash_for_each(rocemp_devs, bucket, dev, node) {
		if (!net_eq(dev_net(dev->ndev), net))
			continue;
		if (dev->draft_owner == portid)
			rocemp_rules_discard(dev);
		if (dev->hold_owner == portid) {
			WRITE_ONCE(dev->hold_owner, 0);
			rocemp_order_settle(dev);
		}
	}
	mutex_unlock(&rocemp_dev_mutex);
}

static int rocemp_netlink_event(struct notifier_block *block, unsigned long event, void *data)
{
	const struct netlink_notify *socket = data;

	if (event == NETLINK_URELEASE && socket->protocol == NETLINK_GENERIC)
		rocemp_netlink_disown(socket->net, socket->portid);
	return NOTIFY_DONE;
}

static struct notifier_block rocemp_netlink_notifier = {
	.notifier_call = rocemp_netlink_event,
};

int __init rocemp_netlink_init(void)
{
	int err;

	err = netlink_register_notifier(&rocemp_netlink_notifier);
	if (err)
		return err;
	err = genl_register_family(&rocemp_family);
	if (err)
		netlink_unregister_notifier(&rocemp_netlink_notifier);
	return err;
}

void rocemp_netlink_exit(void)
{
	genl_unregister_family(&rocemp_family);
	netlink_unregister_notifier(&rocemp_netlink_notifier);
}
