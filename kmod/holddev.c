// SPDX-License-Identifier: GPL-2.0-only
/*
 * The device through which BPF hands packets over. It has no queue, so the result of its transmit
 * function is what bpf_clone_redirect() returns. Unlike a kfunc, it does not pin the module, and a
 * program can tell when it has gone.
 */
#include <linux/etherdevice.h>
#include <linux/filter.h>
#include <net/rtnetlink.h>

#include "compat.h"
#include "holddev.h"
#include "qp.h"

static_assert(sizeof(struct rocemp_hold_request) <= BPF_SKB_CB_LEN);

static bool rocemp_holddev_request_valid(const struct rocemp_hold_request *request,
					 const struct rocemp_packet *packet)
{
	if (!request->id || request->port < ROCEMP_MIN_PORT)
		return false;
	return request->until == ROCEMP_HOLD_UNTIL_TIME ||
	       (request->until == ROCEMP_HOLD_UNTIL_ACK && packet->stream == ROCEMP_REQUESTS);
}

static int rocemp_holddev_submit(struct sk_buff *skb, struct net_device *holddev)
{
	struct rocemp_hold_request request;
	struct rocemp_packet packet;
	struct rocemp_dev *dev;
	struct rocemp_qp *qp;

	memcpy(&request, bpf_skb_cb(skb), sizeof(request));
	dev = rocemp_dev_find_by_index(dev_net(holddev), request.ifindex);
	if (!dev)
		return -ENODEV;

	/* A packet that is being released has come from under its hold's lock. */
	if (skb->skb_iif == holddev->ifindex || !rocemp_packet_parse(&packet, skb) ||
	    !rocemp_holddev_request_valid(&request, &packet)) {
		rocemp_count(dev, hold_malformed);
		return -EINVAL;
	}
	qp = rocemp_qp_find(dev, &packet.daddr, ROCEMP_PEER, packet.dest_qpn);
	if (!qp) {
		rocemp_count(dev, hold_unknown_qp);
		return -ENOENT;
	}

	skb->skb_iif = holddev->ifindex;
	return rocemp_streams_send(&qp->streams, &packet, &request, skb);
}

static netdev_tx_t rocemp_holddev_xmit(struct sk_buff *skb, struct net_device *holddev)
{
	int result;

	rcu_read_lock();
	result = rocemp_holddev_submit(skb, holddev);
	rcu_read_unlock();

	/* Nothing is lost: this is a clone, and BPF sends the original. */
	if (result)
		consume_skb(skb);
	return result;
}

static const struct net_device_ops rocemp_holddev_ops = {
	.ndo_start_xmit = rocemp_holddev_xmit,
};

/* With no .setup, "ip link add" cannot make one. The core removes them with their namespace. */
static struct rtnl_link_ops rocemp_holddev_link_ops __read_mostly = {
	.kind = KBUILD_MODNAME,
	.dellink = unregister_netdevice_queue,
};

bool rocemp_is_holddev(const struct net_device *ndev)
{
	return ndev->netdev_ops == &rocemp_holddev_ops;
}

static void rocemp_holddev_setup(struct net_device *holddev)
{
	ether_setup(holddev);
	eth_hw_addr_random(holddev);
	holddev->netdev_ops = &rocemp_holddev_ops;
	holddev->rtnl_link_ops = &rocemp_holddev_link_ops;
	holddev->needs_free_netdev = true;
	holddev->flags = IFF_NOARP;
	holddev->priv_flags |= IFF_NO_QUEUE;
	holddev->priv_flags &= ~IFF_TX_SKB_SHARING;
	/* Too small for IP, which keeps the stack's own packets away. Redirects ignore it. */
	holddev->mtu = 1;
	holddev->min_mtu = 1;
	holddev->max_mtu = 1;
	/* Leaves tags, checksums and fragments for the real device to deal with. */
	holddev->features = NETIF_F_SG | NETIF_F_FRAGLIST | NETIF_F_HIGHDMA | NETIF_F_HW_CSUM |
			    NETIF_F_HW_VLAN_CTAG_TX | NETIF_F_HW_VLAN_STAG_TX;
	rocemp_netdev_set_lltx(holddev);
}

static struct net_device *rocemp_holddev_get(struct net *net)
{
	struct net_device *holddev;
	int err;

	ASSERT_RTNL();
	for_each_netdev(net, holddev)
		if (rocemp_is_holddev(holddev))
			return holddev;

	holddev = alloc_netdev(0, KBUILD_MODNAME "%d", NET_NAME_ENUM, rocemp_holddev_setup);
	if (!holddev)
		return ERR_PTR(-ENOMEM);
	dev_net_set(holddev, net);
	err = register_netdevice(holddev);
	if (err) {
		free_netdev(holddev);
		return ERR_PTR(err);
	}
	return holddev;
}

int rocemp_holddev_start(struct net *net)
{
	struct net_device *holddev;
	int result;

	rtnl_lock();
	holddev = rocemp_holddev_get(net);
	result = PTR_ERR_OR_ZERO(holddev) ?: dev_open(holddev, NULL) ?: holddev->ifindex;
	rtnl_unlock();
	return result;
}

int __init rocemp_holddev_init(void)
{
	return rtnl_link_register(&rocemp_holddev_link_ops);
}

void rocemp_holddev_exit(void)
{
	rtnl_link_unregister(&rocemp_holddev_link_ops);
}
