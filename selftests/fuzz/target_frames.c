// SPDX-License-Identifier: GPL-2.0-only
/*
 * The BPF programs' parser, rewriter and reflector, and the module's parser, built for the host.
 * Each line with a MASK makes a true frame, damages it, and gives it to all four.
 *
 *	data MASK	a RoCE packet
 *	probe MASK	a small probe
 *	family		the frames that follow are of the other IP version
 *	tag		they have one more VLAN tag, or none after three
 *	paged		only their Ethernet header is linear, or all of them is again
 */
#include "selftests/fuzz/frame.h"
#include "selftests/fuzz/skbuff.h"

#include <assert.h>

#include "bpf/reflect.h"
#include "bpf/roce_rewrite.h"
#include "base/datagram.h"
#include "base/util.h"
#include "kmod/packet.h"
#include "selftests/fuzz/text.h"

#define MAX_FRAMES 16
#define MAX_FRAME 4400
#define PAYLOAD 64
#define NEW_PORT 0xc123

struct shape {
	bool ipv6, paged;
	unsigned int tags;
};

static struct {
	struct reflect_config config;
	struct reflect_sender sender;
	__u64 due_ns;
	__u32 flags;
} maps;

/* Every sender is allowed, and all share one record. */
void *frame_map_lookup(const void *map, const void *key)
{
	if (map == &reflect_config)
		return &maps.config;
	if (map == &reflect_due)
		return &maps.due_ns;
	if (map == &reflect_allowed)
		return &maps.flags;
	return map == &reflect_senders ? &maps.sender : NULL;
}

static size_t bytes_make(uint8_t *bytes, const struct shape *shape, bool probe)
{
	const struct probe_message message = { bpf_htonl(PROBE_MAGIC), PROBE_VERSION, PROBE_SMALL };
	struct datagram_header header = { .src_port = 0xc000, .ttl = 64 };
	size_t link = ETH_HLEN + shape->tags * VLAN_LEN, len;
	__be16 type = bpf_htons(ETH_P_8021Q);

	for (size_t at = ETH_HLEN; at <= link; at += VLAN_LEN) {
		if (at == link)
			type = shape->ipv6 ? bpf_htons(ETH_P_IPV6) : bpf_htons(ETH_P_IP);
		memcpy(bytes + at - sizeof(type), &type, sizeof(type));
	}
	addr_parse(&header.src, shape->ipv6 ? "fd00::1" : "10.0.1.2");
	addr_parse(&header.dst, shape->ipv6 ? "fd00::2" : "10.0.0.2");
	header.dst_port = probe ? PROBE_PORT : ROCE_UDP_PORT;
	len = datagram_headers(addr_family(&header.src));
	if (probe)
		memcpy(bytes + link + len, &message, sizeof(message));
	len += probe ? sizeof(message) : PAYLOAD;
	datagram_seal(bytes + link, len, &header);
	return link + len;
}

/* Two datagrams of one length have the same value if their ICRCs are right, or equally wrong. */
static uint32_t icrc_residue(const uint8_t *udp, size_t len)
{
	uint32_t crc = 0;

	for (size_t i = 0; i < len; i++) {
		crc ^= i / 2 == offsetof(struct udphdr, check) / 2 ? 0xff : udp[i];
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
	}
	return crc;
}

static void check_rewrite(struct frame *frame, const uint8_t *before)
{
	struct roce_packet p = {}, again = {};
	uint8_t *after = frame->data;
	const uint8_t *old;
	uint8_t *udp;

	if (roce_parse_skb(&p, frame) != PARSE_OK)
		return;
	assert(!roce_rewrite(frame, &p, NEW_PORT));
	assert(roce_parse_skb(&again, frame) == PARSE_OK);
	assert(again.port == NEW_PORT && again.tclass == p.tclass);
	assert(again.checksummed == p.checksummed);
	old = before + p.offset;
	udp = after + p.offset;
	assert(icrc_residue(udp, p.length) == icrc_residue(old, p.length));
	assert(!p.checksummed || frame_sum(udp, p.length, 0) == frame_sum(old, p.length, 0));

	/* With the port, the checksum, the ICRC and the label put back, nothing differs. */
	memcpy(udp, old, sizeof(__be16));
	memcpy(udp + offsetof(struct udphdr, check), old + offsetof(struct udphdr, check), 2);
	memcpy(udp + p.length - ROCE_ICRC_LEN, old + p.length - ROCE_ICRC_LEN, ROCE_ICRC_LEN);
	if (p.ipv6)
		memcpy(udp - sizeof(struct ipv6hdr) + 1, old - sizeof(struct ipv6hdr) + 1, 3);
	assert(!memcmp(after, before, frame->len));
}

/* The kernel has taken @link bytes of Ethernet header and tags off. */
static bool module_parse(struct rocemp_packet *packet, const struct frame *frame, size_t link)
{
	struct sk_buff skb = { frame->data, frame->len, frame->data_end - frame->data, (int)link };

	return !skb_copy_bits(&skb, (int)link - 2, &skb.protocol, 2) &&
	       rocemp_packet_parse(packet, &skb);
}

/* The module must read what BPF may hand it alike, and see the mark of a spray. */
static void check_module(struct frame *frame, size_t link)
{
	struct rocemp_packet packet;
	bool parsed = module_parse(&packet, frame, link);
	struct roce_packet p = {};
	__u32 sum;

	if (roce_parse_skb(&p, frame) != PARSE_OK ||
	    p.offset != link + (p.ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr)))
		return;
	assert(parsed || p.op == OP(READ_REQUEST));
	if (!parsed)
		return;
	assert(packet.dest_qpn == p.to.qpn && packet.psn == p.psn && packet.opcode == p.opcode);
	assert(!memcmp(&packet.daddr, p.to.addr, 16) && !memcmp(&packet.saddr, p.from, 16));
	assert((packet.stream == ROCEMP_RESPONSES) == !!(p.op & OPS_RESPONSE));
	sum = frame_sum(frame->data + p.offset, p.length, 0);
	roce_mark_sprayed(frame, &p);
	assert(module_parse(&packet, frame, link) && packet.sprayed && packet.dest_qpn == p.to.qpn);
	assert(!p.checksummed || frame_sum(frame->data + p.offset, p.length, 0) == sum);
}

/* The frame arrives at the host that it is addressed to. */
static int frame_reflect(struct frame *frame, struct roce_packet *p)
{
	*p = (struct roce_packet){};
	if (roce_parse_skb(p, frame) != PACKET_NOT_ROCE)
		return REFLECT_PASS;
	gid_copy(maps.config.local[p->ipv6], p->to.addr);
	return reflect(frame, false, p);
}

static void check_reflect(struct frame *frame, const uint8_t *before)
{
	struct roce_packet probe, reply;
	int verdict = frame_reflect(frame, &probe);

	if (verdict != REFLECT_SEND) {
		assert(!memcmp(frame->data, before, frame->len));
		assert(verdict == REFLECT_PASS || probe.foreign_port == PROBE_PORT);
		return;
	}
	assert(frame_reflect(frame, &reply) == REFLECT_PASS);
	assert(reply.foreign_port == PROBE_REPLY_PORT && reply.length == probe.length);
	assert(gid_equal(reply.to.addr, probe.from) && gid_equal(reply.from, probe.to.addr));
	assert(reply.ipv6 || frame_sum(frame->data + reply.offset - sizeof(struct iphdr),
				       sizeof(struct iphdr), 0) == 0xffff);
}

static void frame_play(const struct shape *shape, bool probe, struct text mask)
{
	uint8_t bytes[MAX_FRAME] = {};
	size_t len = text_damage(mask, bytes, bytes_make(bytes, shape, probe), sizeof(bytes));
	/* As in the kernel, the IP header is aligned. Nothing lies behind the last byte. */
	uint8_t *memory = xcalloc(len + 2, 1);
	struct frame frame = { .data = memcpy(memory + 2, bytes, len), .len = len };

	frame.data_end = frame.data + (shape->paged ? MIN(len, ETH_HLEN) : len);
	check_module(&frame, ETH_HLEN + shape->tags * VLAN_LEN);
	memcpy(frame.data, bytes, len);
	frame.data_end = frame.data + (shape->paged ? MIN(len, ETH_HLEN) : len);
	check_rewrite(&frame, bytes);
	check_reflect(&frame, bytes);
	free(memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct text script = { (const char *)data, size };
	struct shape shape = {};

	maps = (typeof(maps)){ .config = { .abi = REFLECT_ABI, .interval_ns = 1 } };
	for (int i = 0; i < MAX_FRAMES && script.len; i++) {
		struct text mask = text_cut(&script, '\n'), word = text_cut(&mask, ' ');

		shape.ipv6 ^= text_is(word, "family");
		shape.paged ^= text_is(word, "paged");
		shape.tags = (shape.tags + text_is(word, "tag")) % (VLAN_MAX_TAGS + 2);
		if (text_is(word, "data") || text_is(word, "probe"))
			frame_play(&shape, text_is(word, "probe"), mask);
	}
	return 0;
}
