/* SPDX-License-Identifier: GPL-2.0-only */
/* The reflector's maps, and the probes of Documentation/internals/protocols.md. */
#ifndef ROCEMP_BPF_REFLECT_ABI_H
#define ROCEMP_BPF_REFLECT_ABI_H

#include <linux/types.h>

#define PROBE_PORT 14791
/* Replies go to this port and no other, so that no two reflectors can answer each other. */
#define PROBE_REPLY_PORT 14792
#define PROBE_MAGIC 0x72636d70 /* "rcmp" */
#define PROBE_VERSION 1
#define PROBE_TTL 64
#define PROBE_BLOCK 32
/* The same DSCP, and ECT(0) like RoCE: a congested switch would drop what is not ECN-capable. */
#define PROBE_TCLASS(tclass) (((tclass)&0xfc) | 2)

enum probe_type {
	PROBE_SMALL = 1, /* exactly one message; answered by the same packet, turned round */
	PROBE_LARGE, /* padded; only noted, for a later reply to report */
	PROBE_REPLY,
};

/* What the answering host's agent tells the prober. Unknown flags are ignored. */
#define PROBE_F_SENDING 0x02 /* I am sending to you, so your ACKs need a live path */
/* I restore the order of your marked packets. 0x01 asked for no marks, and is not to be used. */
#define PROBE_F_REORDERS 0x04

struct probe_message {
	__be32 magic; /* reply: XOR the high half of its pass, for which there is no other room */
	__u8 version;
	__u8 type;
	__u8 flags; /* reply */
	__u8 thin; /* reply: too many hosts probe me, so skip this many probes for each you send */
	__be32 seq; /* counts a host's probes to one peer, from a random start; reply: XOR the low
		       half */
	__be32 ask; /* which probes of this number's block have arrived? */
	__be32 seen; /* reply: bit seq % PROBE_BLOCK for each that has */
	__be32 first; /* reply: I have no record of those before this one */
	union {
		__be64 pass; /* probe: shows the key, or is 0 */
		__be64 arrived_ns; /* reply: on the answering host's clock */
	};
};

#define REFLECT_ABI 1
#define REFLECT_MAX_ALLOWED 65536
#define REFLECT_MAX_SENDERS 4096
#define REFLECT_BLOCKS 16
/* Replies that may go out back to back. */
#define REFLECT_BURST 64

/* Addresses are GIDs. All zero, as when loaded by hand, the reflector leaves every packet alone. */
struct reflect_config {
	__u32 local[2][4]; /* IPv4, IPv6 */
	__u64 probe_pass[2], reply_pass[2]; /* for each of those */
	__u64 interval_ns; /* between replies */
	__u32 abi;
	__u8 flags, thin;
	__u8 owned; /* an agent attached the program, so the next one may remove it */
	__u8 unused;
};

/* Maps to the PROBE_F_ flags, in a __u32, that are for these senders alone. */
struct reflect_prefix {
	__u32 bits;
	__u32 addr[4];
};

enum reflect_counter {
	REFLECT_ANSWERED,
	REFLECT_NOTED, /* large probes */
	REFLECT_NOT_ALLOWED,
	REFLECT_OVER_SENDER_RATE,
	REFLECT_OVER_RATE,
	REFLECT_NOT_PROBE,
	REFLECT_OTHER_VERSION,
	REFLECT_MALFORMED,
	REFLECT_OTHER_KEY,
	REFLECT_NR_COUNTERS
};

#endif
