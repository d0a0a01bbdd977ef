// SPDX-License-Identifier: GPL-2.0-only
/*
 * Incoming packets are seen last thing before UDP. By then XDP, tc and the firewall have had them
 * once, and a held packet can go on from the same point. The hooks exist only in namespaces that
 * hold or reorder, so a host that only sets labels pays nothing per packet.
 */
#include <linux/netfilter.h>
#include <linux/netfilter_ipv4.h>
#include <linux/netfilter_ipv6.h>
#include <net/netns/generic.h>

#include "ingress.h"
#include "qp.h"

struct rocemp_ingress {
	bool started;
};

static DEFINE_MUTEX(rocemp_ingress_mutex);
static unsigned int rocemp_ingress_id;

static unsigned int rocemp_ingress_hook(void *priv, struct sk_buff *skb,
					const struct nf_hook_state *state)
{
	struct rocemp_packet packet;
	struct rocemp_dev *dev;
	struct rocemp_qp *qp;

	if (!rocemp_packet_parse(&packet, skb))
		return NF_ACCEPT;
	dev = rocemp_dev_find(skb->dev);
	if (!dev)
		return NF_ACCEPT;
	qp = rocemp_qp_find(dev, &packet.saddr, ROCEMP_LOCAL, packet.dest_qpn);
	if (!qp) {
		if (READ_ONCE(dev->tunables.reorder))
			rocemp_count(dev, reorder_unknown_qp);
		return NF_ACCEPT;
	}

	if (packet.stream == ROCEMP_RESPONSES && !packet.nak)
		rocemp_hold_acknowledge(qp, packet.psn);
	return rocemp_reorder_receive(qp, &packet, skb, state->okfn) ? NF_STOLEN : NF_ACCEPT;
}

static const struct nf_hook_ops rocemp_ingress_hooks[] = {
	{
		.hook = rocemp_ingress_hook,
		.pf = NFPROTO_IPV4,
		.hooknum = NF_INET_LOCAL_IN,
		.priority = NF_IP_PRI_LAST,
	},
	{
		.hook = rocemp_ingress_hook,
		.pf = NFPROTO_IPV6,
		.hooknum = NF_INET_LOCAL_IN,
		.priority = NF_IP6_PRI_LAST,
	},
};

int rocemp_ingress_start(struct net *net)
{
	struct rocemp_ingress *ingress = net_generic(net, rocemp_ingress_id);
	int err = 0;

	mutex_lock(&rocemp_ingress_mutex);
	if (!ingress->started)
		err = nf_register_net_hooks(net, rocemp_ingress_hooks,
					    ARRAY_SIZE(rocemp_ingress_hooks));
	ingress->started = !err;
	mutex_unlock(&rocemp_ingress_mutex);
	return err;
}

static void __net_exit rocemp_ingress_stop(struct net *net)
{
	const struct rocemp_ingress *ingress = net_generic(net, rocemp_ingress_id);

	if (ingress->started)
		nf_unregister_net_hooks(net, rocemp_ingress_hooks,
					ARRAY_SIZE(rocemp_ingress_hooks));
}

static struct pernet_operations rocemp_ingress_ops = {
	.exit = rocemp_ingress_stop,
	.id = &rocemp_ingress_id,
	.size = sizeof(struct rocemp_ingress),
};

int __init rocemp_ingress_init(void)
{
	return register_pernet_subsys(&rocemp_ingress_ops);
}

void rocemp_ingress_exit(void)
{
	unregister_pernet_subsys(&rocemp_ingress_ops);
	/* A packet may still be inside a hook. */
	synchronize_net();
}
