// SPDX-License-Identifier: GPL-2.0-only
/*
 * Incoming packets are seen last thing before UDP. By then XDP, tc and the firewall have had them
 * once, and a held packet can go on from the same point. The hooks exist only in namespaces that
 * hold or reorder, so a host that only sets labels pays nothing per packet.
 *
 * Conntrack confirms its entries at the same priority, and a packet that is taken may miss that.
 * RoCE has no replies on the same ports, so such an entry would never have left the state NEW.
 */
#include <linux/netfilter.h>
#include <linux/netfilter_ipv4.h>
#include <linux/netfilter_ipv6.h>
#include <net/netns/generic.h>
#include <net/sock.h>

#include "netfilter.h"
#include "qp.h"

struct rocemp_netfilter {
	bool started;
};

static DEFINE_MUTEX(rocemp_netfilter_mutex);
static unsigned int rocemp_netfilter_id;

static unsigned int rocemp_netfilter_in(void *priv, struct sk_buff *skb,
					const struct nf_hook_state *state)
{
	struct rocemp_packet packet;
	struct rocemp_dev *dev;
	struct rocemp_qp *qp;
	bool taken;

	if (!rocemp_packet_parse(&packet, skb))
		return NF_ACCEPT;
	dev = rocemp_dev_find(skb->dev);
	if (!dev)
		return NF_ACCEPT;
	qp = rocemp_qp_find(dev, &packet.saddr, ROCEMP_LOCAL, packet.dest_qpn);
	if (!qp) {
		if (READ_ONCE(dev->tunables.reorder) || rocemp_lease_runs(&dev->reorder_lease))
			rocemp_count(dev, reorder_unknown_qp);
		return NF_ACCEPT;
	}

	/* A packet that comes back from NFQUEUE does so in process context. */
	local_bh_disable();
	taken = rocemp_streams_receive(&qp->streams, &packet, skb, state->okfn);
	local_bh_enable();
	return taken ? NF_STOLEN : NF_ACCEPT;
}

/* Learns each QP's socket, which the clones that BPF hands over have lost. */
static unsigned int rocemp_netfilter_out(void *priv, struct sk_buff *skb,
					 const struct nf_hook_state *state)
{
	struct sock *sk = skb->sk;
	struct rocemp_packet packet;
	struct rocemp_dev *dev;
	struct rocemp_qp *qp;

	if (!sk || !sk_fullsock(sk) || !sk->sk_kern_sock)
		return NF_ACCEPT;
	/* A kernel socket does not pin its namespace, and our device delays the end of only one. */
	if (!net_eq(sock_net(sk), state->net) || !rocemp_packet_parse(&packet, skb))
		return NF_ACCEPT;
	dev = rocemp_dev_find(state->out);
	qp = dev ? rocemp_qp_find(dev, &packet.daddr, ROCEMP_PEER, packet.dest_qpn) : NULL;
	if (qp)
		rocemp_streams_note_socket(&qp->streams, sk);
	return NF_ACCEPT;
}

static const struct nf_hook_ops rocemp_netfilter_hooks[] = {
	{
		.hook = rocemp_netfilter_in,
		.pf = NFPROTO_IPV4,
		.hooknum = NF_INET_LOCAL_IN,
		.priority = NF_IP_PRI_LAST,
	},
	{
		.hook = rocemp_netfilter_in,
		.pf = NFPROTO_IPV6,
		.hooknum = NF_INET_LOCAL_IN,
		.priority = NF_IP6_PRI_LAST,
	},
	{
		.hook = rocemp_netfilter_out,
		.pf = NFPROTO_IPV4,
		.hooknum = NF_INET_LOCAL_OUT,
		.priority = NF_IP_PRI_LAST,
	},
	{
		.hook = rocemp_netfilter_out,
		.pf = NFPROTO_IPV6,
		.hooknum = NF_INET_LOCAL_OUT,
		.priority = NF_IP6_PRI_LAST,
	},
};

int rocemp_netfilter_start(struct net *net)
{
	struct rocemp_netfilter *hooks = net_generic(net, rocemp_netfilter_id);
	int err = 0;

	mutex_lock(&rocemp_netfilter_mutex);
	if (!hooks->started)
		err = nf_register_net_hooks(net, rocemp_netfilter_hooks,
					    ARRAY_SIZE(rocemp_netfilter_hooks));
	hooks->started = !err;
	mutex_unlock(&rocemp_netfilter_mutex);
	return err;
}

static void __net_exit rocemp_netfilter_stop(struct net *net)
{
	const struct rocemp_netfilter *hooks = net_generic(net, rocemp_netfilter_id);

	if (hooks->started)
		nf_unregister_net_hooks(net, rocemp_netfilter_hooks,
					ARRAY_SIZE(rocemp_netfilter_hooks));
}

static struct pernet_operations rocemp_netfilter_ops = {
	.exit = rocemp_netfilter_stop,
	.id = &rocemp_netfilter_id,
	.size = sizeof(struct rocemp_netfilter),
};

int __init rocemp_netfilter_init(void)
{
	return register_pernet_subsys(&rocemp_netfilter_ops);
}

void rocemp_netfilter_exit(void)
{
	unregister_pernet_subsys(&rocemp_netfilter_ops);
	/* A packet may still be inside a hook. */
	synchronize_net();
}
