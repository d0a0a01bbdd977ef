/* SPDX-License-Identifier: GPL-2.0-only */
/* Each loaded copy of the object serves one NIC. An agent finds the maps by their names. */
#ifndef ROCEMP_BPF_PACKET_MAPS_H
#define ROCEMP_BPF_PACKET_MAPS_H

#include "bpf/roce_parse.h"

struct packet_state state SEC(".data.packet") = {
	.abi = PACKET_ABI,
	.enabled = true,
	.drain_ns = PACKET_DRAIN_NS,
};

#define HASH_MAP(name, key_type, value_type, size)    \
	struct {                                      \
		__uint(type, BPF_MAP_TYPE_HASH);      \
		__uint(map_flags, BPF_F_NO_PREALLOC); \
		__uint(max_entries, size);            \
		__type(key, key_type);                \
		__type(value, value_type);            \
	} name SEC(".maps")

typedef __u32 gid[4];

HASH_MAP(rocemp_flows, struct packet_key, struct packet_flow, PACKET_MAX_FLOWS);
HASH_MAP(rocemp_inbound, struct packet_key, struct packet_inbound, PACKET_MAX_FLOWS);
HASH_MAP(rocemp_rules, struct packet_rule_key, struct packet_rule, 2 * PACKET_MAX_RULES);
HASH_MAP(rocemp_spreads, gid, struct packet_spread, PACKET_MAX_SPREADS);
HASH_MAP(rocemp_exits, struct packet_exit_key, struct packet_exit, PACKET_MAX_EXITS);

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, PACKET_NR_COUNTERS);
	__type(key, __u32);
	__type(value, __u64);
} rocemp_counters SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16);
} rocemp_events SEC(".maps");

static __always_inline void count(__u32 counter)
{
	__u64 *value = bpf_map_lookup_elem(&rocemp_counters, &counter);

	if (value)
		++*value;
}

__noinline int event_send(const struct packet_key *key, __u32 type, __u32 from, __u32 to)
{
	struct packet_event event = { .type = type, .from = from, .to = to };

	if (!key)
		return 0;
	event.key = *key;
	if (bpf_ringbuf_output(&rocemp_events, &event, sizeof(event), 0))
		count(PACKET_EVENTS_LOST);
	return 0;
}

static __always_inline struct packet_spread *spread_find(const struct roce_packet *p)
{
	gid peer;

	gid_copy(peer, p->to.addr);
	return bpf_map_lookup_elem(&rocemp_spreads, peer);
}

/* The @n'th port, going round. */
static __always_inline __u16 spread_port(const struct packet_spread *spread, __u32 n)
{
	__u32 slot = n % spread->nr_ports;

	barrier_var(slot);
	return spread->ports[slot % PACKET_MAX_PORTS];
}

#endif
