/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The rocemp module's interface to user space and to BPF. Its sysfs files are described in
 * Documentation/ABI/.
 *
 * A device is an Ethernet interface in the caller's network namespace. A QP belongs to the device
 * of its source GID, so a VLAN interface has its own rules and QPs. Addresses are 16-byte GIDs,
 * with IPv4 mapped to ::ffff:a.b.c.d. Integers, ports too, are in host byte order.
 *
 * Generic netlink
 * ===============
 *
 * Every command needs CAP_NET_ADMIN and ROCEMP_A_IFINDEX, and fails with ENODEV if that is not a
 * device. The extended ACK explains each error.
 *
 * ROCEMP_CMD_RULES_BEGIN
 *	Starts an empty draft of the device's table, owned by the calling socket. It discards any
 *	earlier draft, and is itself discarded when that socket closes.
 *
 * ROCEMP_CMD_RULES_ADD
 *	Adds each ROCEMP_A_RULE to the draft. An error in a rule discards the draft: EINVAL if it
 *	is malformed, EEXIST if its peer has a rule, E2BIG past ROCEMP_MAX_RULES.
 *
 * ROCEMP_CMD_RULES_COMMIT
 *	Puts the draft in force in one step, whatever then becomes of the socket. With
 *	ROCEMP_A_LEASE_MS the table expires after that time, and then steers no new QP. Without
 *	it, the table stays until the next commit. ADD and COMMIT fail with ESTALE if the caller
 *	owns no draft.
 *
 *	A QP that connects to a rule's peer gets the port that the fewest of the device's QPs to
 *	that peer now use, the first in order on a tie. A port listed n times takes n shares. QPs
 *	that allow remote atomic operations, as NCCL's receivers do, are counted apart from the
 *	others. QPs that are already connected keep their ports.
 *
 * ROCEMP_CMD_RULES_RENEW
 *	Makes the table's lease end ROCEMP_A_LEASE_MS from now, even if it has expired. It does
 *	nothing to a table that was committed without a lease.
 *
 * ROCEMP_CMD_QP_GET (dump only)
 *	Returns a ROCEMP_CMD_QP_NEW message, with ROCEMP_A_IFINDEX and ROCEMP_A_QP, for each RoCEv2
 *	QP that has connected since the module was loaded and has not been reset or destroyed.
 *	Group ROCEMP_GENL_GROUP_QP gets the same message as each QP connects, or ENOBUFS if
 *	one was lost.
 *
 * ROCEMP_CMD_QP_MOVE
 *	Gives source port ROCEMP_A_PORT to the QP that ROCEMP_A_QP names by ROCEMP_A_QP_PEER and
 *	ROCEMP_A_QP_PEER_QPN, and returns ROCEMP_A_IFINDEX and ROCEMP_A_QP from before the move.
 *	Nothing is held, so packets on the new path may overtake those on the old. The QP keeps the
 *	port whatever becomes of the socket or the module. It fails with ESRCH if no such QP is
 *	connected, and with EOPNOTSUPP unless the QP's mobility is ROCEMP_MOVABLE. On mlx5 it waits
 *	for firmware, and may fail with EAGAIN outside RTS, EIO if it is refused, or EPROTO if it
 *	had no effect.
 *
 * ROCEMP_CMD_QP_QUERY
 *	Returns ROCEMP_A_SEND_PSN and ROCEMP_A_RECEIVE_PSN of a QP that is named in the same way,
 *	with the same errors. Only mlx5 has this, for the QPs of DEVX, which RDMA netlink lacks.
 *
 * ROCEMP_CMD_DRIVER_GET
 *	Returns ROCEMP_A_MOBILITY for the RDMA device ROCEMP_A_RDMA_INDEX, and ROCEMP_A_SETS_PORTS
 *	if rules give its RC QPs their ports and leave their labels alone. It needs no device.
 *
 * ROCEMP_CMD_DRIVER_TRY
 *	Tries the driver on the named QP, which the calling process must have taken to RTS, and
 *	should then destroy. The result becomes the mobility of the QP's RDMA device, and the reply
 *	is that of ROCEMP_CMD_DRIVER_GET. Until a trial has passed, the module neither sends nor
 *	changes any other firmware command of that device.
 *
 * ROCEMP_CMD_HOLD_OPEN
 *	Lets BPF hold the device's packets for as long as the calling socket is open, and returns
 *	ROCEMP_A_HOLD_IFINDEX. A later caller takes over.
 *
 * ROCEMP_CMD_REORDER
 *	Restores the order of the device's sprayed QPs until ROCEMP_A_LEASE_MS from now. Without
 *	that attribute, it ends the lease.
 *
 * The last two fail with EOPNOTSUPP in a module that was built without CONFIG_ROCEMP_ORDER. Leases
 * came with version 2 of the family, and moves with version 3.
 *
 * While the module unloads, it refuses new holds and leases for reordering with ESHUTDOWN. It then
 * serves the sprays that are under way for up to 10 s, so that their senders can be told to stop.
 *
 * Holding packets
 * ===============
 *
 * An RC QP sends two streams, each with its own order: requests, and responses (opcodes 0x0d to
 * 0x12). To move one to another port, a tc egress program puts a struct rocemp_hold_request in
 * the skb->cb of each of its packets, and calls
 * bpf_clone_redirect(skb, ROCEMP_A_HOLD_IFINDEX, 0), until the result is not 0:
 *
 *	0			The module has the packet. Return TC_ACT_STOLEN.
 *	ROCEMP_HOLD_MOVED	The move is over. Send this packet, and later ones, on the new port.
 *	-ENOMEM			The module never saw the packet. Send it, and keep asking.
 *	any other		The move is off. Send this packet, and later ones, on the old port.
 *
 * The last two rows include a module that is gone. When a move is over or off, all its packets
 * have already been sent, in order. They pass tc egress again, with skb->ingress_ifindex set to
 * ROCEMP_A_HOLD_IFINDEX and skb->tc_index to the port to give them, or to 0 for the old one.
 * That can happen inside the call to bpf_clone_redirect().
 *
 * A move is off when its time is up, memory is short, the QP retransmits, the device is disabled,
 * the socket closes, the hold device goes down or the module unloads.
 *
 * Restoring order
 * ===============
 *
 * While a device's sysfs file "reorder" is 1, its QPs receive each stream in PSN order. A sender
 * may then use any path for a request or a READ response MIDDLE or LAST that it sends for the first
 * time. Retransmissions and all other responses must keep to one path: their PSNs do not tell
 * whether an earlier packet is still to come.
 *
 * ROCEMP_CMD_REORDER does the same, but only a packet with ROCEMP_BTH_SPRAYED waits for earlier
 * ones. A sender sets that bit from its first sprayed packet until its last must have arrived. Any
 * other packet that comes early shows a loss, and is delivered at once with all that wait. A stream
 * that is being sprayed when the lease ends is served until a packet comes without the bit.
 */
#ifndef _UAPI_ROCEMP_H
#define _UAPI_ROCEMP_H

#include <linux/errno.h>
#include <linux/types.h>

#define ROCEMP_GENL_NAME "rocemp"
#define ROCEMP_GENL_VERSION 3
#define ROCEMP_GENL_GROUP_QP "qp"

#define ROCEMP_MAX_RULES 65536
#define ROCEMP_MAX_PORTS 64
#define ROCEMP_MIN_PORT 0xc000
/* A reserved bit of the byte before the BTH's QP number. The ICRC does not cover that byte. */
#define ROCEMP_BTH_SPRAYED 0x01
#define ROCEMP_MAX_LEASE_MS 3600000

enum rocemp_cmd {
	ROCEMP_CMD_UNSPEC,
	ROCEMP_CMD_RULES_BEGIN,
	ROCEMP_CMD_RULES_ADD,
	ROCEMP_CMD_RULES_COMMIT,
	ROCEMP_CMD_QP_GET,
	ROCEMP_CMD_QP_NEW,
	ROCEMP_CMD_HOLD_OPEN,
	ROCEMP_CMD_RULES_RENEW,
	ROCEMP_CMD_REORDER,
	ROCEMP_CMD_QP_MOVE,
	ROCEMP_CMD_QP_QUERY,
	ROCEMP_CMD_DRIVER_GET,
	ROCEMP_CMD_DRIVER_TRY,
};

enum rocemp_attr {
	ROCEMP_A_UNSPEC,
	ROCEMP_A_IFINDEX, /* u32 */
	ROCEMP_A_RULE, /* nest of enum rocemp_rule_attr; may repeat */
	ROCEMP_A_QP, /* nest of enum rocemp_qp_attr */
	ROCEMP_A_HOLD_IFINDEX, /* u32 */
	ROCEMP_A_LEASE_MS, /* u32, from 1 to ROCEMP_MAX_LEASE_MS */
	ROCEMP_A_PORT, /* u16, not below ROCEMP_MIN_PORT */
	ROCEMP_A_SEND_PSN, /* u32: of the next request that the QP will send */
	ROCEMP_A_RECEIVE_PSN, /* u32: of the next request that it expects */
	ROCEMP_A_RDMA_INDEX, /* u32, as RDMA netlink numbers devices */
	ROCEMP_A_MOBILITY, /* u8: an enum rocemp_mobility */
	ROCEMP_A_SETS_PORTS, /* flag */
	__ROCEMP_A_MAX
};
#define ROCEMP_A_MAX (__ROCEMP_A_MAX - 1)

enum rocemp_rule_attr {
	ROCEMP_A_RULE_UNSPEC,
	ROCEMP_A_RULE_PEER, /* address */
	ROCEMP_A_RULE_PORTS, /* 1 to ROCEMP_MAX_PORTS of u16, none below ROCEMP_MIN_PORT */
	__ROCEMP_A_RULE_MAX
};
#define ROCEMP_A_RULE_MAX (__ROCEMP_A_RULE_MAX - 1)

enum rocemp_qp_attr {
	ROCEMP_A_QP_UNSPEC,
	ROCEMP_A_QP_LOCAL, /* address */
	ROCEMP_A_QP_PEER, /* address */
	ROCEMP_A_QP_QPN, /* u32 */
	ROCEMP_A_QP_PEER_QPN, /* u32 */
	ROCEMP_A_QP_PID, /* u32, in the initial PID namespace; 0 for a kernel user */
	ROCEMP_A_QP_COMM, /* string; empty for a kernel user */
	ROCEMP_A_QP_TRAFFIC_CLASS, /* u8 */
	ROCEMP_A_QP_PORT, /* u16: its source port; with no driver, the one that its label gives */
	ROCEMP_A_QP_STEERED, /* flag: a rule or a move chose the port */
	ROCEMP_A_QP_RECEIVER, /* flag: it allowed remote atomic operations as it connected */
	ROCEMP_A_QP_MOBILITY, /* u8: an enum rocemp_mobility */
	ROCEMP_A_QP_PRIORITY, /* u8: from 0 to 7, which hardware puts in its VLAN tag */
	__ROCEMP_A_QP_MAX
};
#define ROCEMP_A_QP_MAX (__ROCEMP_A_QP_MAX - 1)

/* Whether ROCEMP_CMD_QP_MOVE works, or why not. */
enum rocemp_mobility {
	ROCEMP_MOBILITY_UNSPEC,
	ROCEMP_MOVABLE,
	ROCEMP_FIXED_DISABLED, /* the device's sysfs file "enabled" is 0 */
	ROCEMP_FIXED_NO_DRIVER, /* the module knows no way on this kind of device or QP */
	ROCEMP_FIXED_UNTRIED, /* the driver waits for ROCEMP_CMD_DRIVER_TRY */
	ROCEMP_FIXED_UNSEEN, /* the module did not see the command that connected the trial's QP */
	ROCEMP_FIXED_INCAPABLE, /* the firmware lacks the capability */
	ROCEMP_FIXED_REFUSED, /* the firmware refused a command */
	ROCEMP_FIXED_NO_EFFECT, /* a QP did not read back as it was written */
};

#define ROCEMP_HOLD_MOVED (-EALREADY)

enum rocemp_hold_until {
	/* Move once @psn is acknowledged; give up after @wait_us. For requests only. */
	ROCEMP_HOLD_UNTIL_ACK,
	/* Move after @wait_us, or at once if that is 0. */
	ROCEMP_HOLD_UNTIL_TIME,
};

/**
 * struct rocemp_hold_request - one move of one stream
 * @ifindex: the device that the packet was leaving
 * @id: not 0, and not that of the stream's last move. The other fields count only when it changes.
 *	A new move takes over the packets of an unfinished one.
 * @psn: of the last packet sent on the old port, which must be one that draws a response
 * @wait_us: from the move's first packet. The device's hold_timeout_us ends a longer wait.
 * @port: the new port
 * @until: an enum rocemp_hold_until
 */
struct rocemp_hold_request {
	__u32 ifindex;
	__u32 id;
	__u32 psn;
	__u32 wait_us;
	__u16 port;
	__u16 until;
};

#endif
