/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Which port a flow should have. This runs when the rules change and once an epoch, not for each
 * packet.
 *
 * A flow that sends data claims one of its rule's ports, and renews the claim in each epoch in
 * which it sends more. A claim counts for two epochs, so an idle or vanished QP frees its port
 * with no help from user space.
 */
#ifndef ROCEMP_BPF_PACKET_PLACE_H
#define ROCEMP_BPF_PACKET_PLACE_H

#include "bpf/packet_maps.h"

#define EPOCH_SHIFT 30 /* about a second */

/* QPs that carry only short notes are spread too, but hardly count against those with a load. */
#define WEIGHT_LIGHT 1
#define WEIGHT_BULK 256
#define BULK_LENGTH (ROCE_OVERHEAD + 256)

__noinline int flow_create(const struct roce_packet *p)
{
	struct packet_flow flow = {};
	struct packet_key key;
	__u64 now = bpf_ktime_get_ns();

	if (!p)
		return 0;
	key = p->to;
	gid_copy(flow.local, p->from);
	flow.own_port = p->port;
	flow.tclass = p->tclass;
	flow.main = PACKET_RESPONSES;
	flow.cursor = bpf_get_prandom_u32();
	/* Hold ids must differ from those of an earlier entry for the same QP. */
	flow.last_hold_id = flow.cursor;

	/* Earlier packets, which we did not see, may be on their way. */
	if (p->op & OPS_NOT_FIRST || now < state.blind_ns + state.drain_ns) {
		struct packet_stream unseen = {
			.sent_ns = now,
			.psn = (p->psn - 1) & ROCE_PSN_MASK,
			.in_message = !!(p->op & OPS_NOT_FIRST),
		};

		if (!(p->op & OPS_RESPONSE))
			flow.streams[PACKET_REQUESTS] = unseen;
		else if (p->op != OP(ACK))
			flow.streams[PACKET_RESPONSES] = unseen;
	}
	if (!bpf_map_update_elem(&rocemp_flows, &key, &flow, BPF_NOEXIST))
		event_send(&key, PACKET_NEW_FLOW, 0, 0);
	return 0;
}

static __always_inline void rule_set_epoch(struct packet_rule *rule, __u32 epoch)
{
	__s32 age = epoch - rule->epoch;

	if (age <= 0)
		return;
	__builtin_memset(rule->used[epoch & 1], 0, sizeof(rule->used[0]));
	if (age > 1)
		__builtin_memset(rule->used[~epoch & 1], 0, sizeof(rule->used[0]));
	rule->epoch = epoch;
}

/*
 * The least used slot: on a tie one with @port, then the first. With @only, a slot with @port
 * wins however much it is used. Written without a branch, which would multiply the verifier's work.
 */
static __always_inline __u32 rule_pick(const struct packet_rule *rule, __u32 port, bool only)
{
	__u64 penalty = PACKET_MAX_PORTS | (__u64)only << 48, best = 1ULL << 62;
	__u64 nr_ports = rule->nr_ports;

#pragma nounroll
	for (__u64 i = 0; i < PACKET_MAX_PORTS; i++) {
		__u64 used = (__u64)rule->used[0][i] + rule->used[1][i];
		__s64 other = -(__s64)(rule->ports[i] ^ port), absent = nr_ports - i - 1, gain;

		barrier_var(other);
		barrier_var(absent);
		gain = (used << 8 | (other >> 63 & penalty) | (absent >> 63 & 1ULL << 56) | i) -
		       best;
		barrier_var(gain);
		other = gain >> 63;
		barrier_var(other);
		best += gain & other;
	}
	return best % PACKET_MAX_PORTS;
}

static __always_inline void flow_claim(struct packet_flow *flow, struct packet_rule *rule,
				       __u32 weight, __u32 epoch)
{
	__u32 port = flow->want ?: flow->own_port, slot;
	bool renewal = false;

	bpf_spin_lock(&rule->lock);
	rule_set_epoch(rule, epoch);
	if (flow->claim_weight && rule->epoch - flow->claim_epoch <= 1) {
		__u32 *used =
			&rule->used[flow->claim_epoch & 1][flow->claim_slot % PACKET_MAX_PORTS];

		/* User space copies an unchanged rule without the lock, and may miss a claim. */
		if (*used >= flow->claim_weight)
			*used -= flow->claim_weight;
		renewal = flow->claim_weight >= weight;
		if (renewal)
			weight = flow->claim_weight;
	}
	slot = rule_pick(rule, port, renewal | !!flow->chosen);
	flow->planned = rule->ports[slot];
	if (!flow->chosen || flow->chosen == flow->planned)
		rule->used[rule->epoch & 1][slot] += weight;
	else
		weight = 0;
	flow->claim_epoch = rule->epoch;
	bpf_spin_unlock(&rule->lock);
	flow->claim_slot = slot;
	flow->claim_weight = weight;
}

__noinline int flow_follow_rule(struct packet_flow *flow, const struct roce_packet *p, __u32 epoch)
{
	struct packet_rule_key key = { .table = state.table };
	struct packet_rule *rule;
	__u32 id = 0;

	if (!flow || !p)
		return 0;
	gid_copy(key.peer, p->to.addr);
	rule = bpf_map_lookup_elem(&rocemp_rules, &key);
	if (rule) {
		/* ACKs claim nothing. They go wherever the flow's data last went. */
		if (p->op == OP(ACK))
			return 0;
		id = rule->id;
	}
	if (id != flow->rule_id) {
		/* A new plan overrides the moves that were made under the old one. */
		if (!flow->ordered)
			flow->chosen = 0;
		flow->rule_id = id;
		flow->claim_weight = 0;
		flow->planned = 0;
	}
	if (rule)
		flow_claim(flow, rule, p->length < BULK_LENGTH ? WEIGHT_LIGHT : WEIGHT_BULK, epoch);
	return 0;
}

__noinline int flow_review(struct packet_flow *flow, const struct roce_packet *p, __u64 now)
{
	const struct packet_spread *spread;

	if (!flow || !p)
		return 0;
	flow->generation = state.generation;
	flow->tclass = p->tclass;
	flow->streams[PACKET_REQUESTS].hold_barred = false;
	flow->streams[PACKET_RESPONSES].hold_barred = false;
	flow->review_ns = p->op == OP(ACK) ? 0 : ((now >> EPOCH_SHIFT) + 1) << EPOCH_SHIFT;
	flow_follow_rule(flow, p, now >> EPOCH_SHIFT);

	flow->cursor -= flow->nr_ahead;
	flow->nr_ahead = 0;
	spread = now < state.lease_ns ? spread_find(p) : NULL;
	flow->mode = spread && state.enabled ? spread->mode : PACKET_STAY;
	flow->skew_ns = spread ? spread->skew_ns : 0;
	if (spread && p->op != OP(ACK) && !flow->packets && !(flow->chosen | flow->planned))
		flow->chosen = spread_port(spread, bpf_get_prandom_u32());
	flow->want = state.enabled ? flow->chosen ?: flow->planned : 0;
	/* An order may be met with no switch: the main stream changes, or a hold is called off. */
	if (flow->streams[flow->main & 1].port == flow->want &&
	    !flow->streams[flow->main & 1].hold_id)
		flow->ordered = false;
	return 0;
}

static __always_inline bool flow_needs_review(const struct packet_flow *flow,
					      const struct roce_packet *p, __u64 now)
{
	if (flow->generation != state.generation)
		return true;
	return p->op != OP(ACK) && (now >= flow->review_ns || (flow->claim_weight == WEIGHT_LIGHT &&
							       p->length >= BULK_LENGTH));
}

#endif
