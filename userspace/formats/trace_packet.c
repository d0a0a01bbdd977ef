// SPDX-License-Identifier: GPL-2.0-only
#include "formats/trace_packet.h"

#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/udp.h>

#include "base/util.h"
#include "model/nic.h"
#include "model/roce.h"

#define ARRIVAL_OFFSET 6

/* Extensions follow the quoted packet (RFC 4884), and one may describe an interface (RFC 5837). */
#define QUOTE_MIN 128
#define EXTENSION_VERSION 2
#define CLASS_INTERFACE 2
#define INTERFACE_ROLE 0xc0 /* 0 for the one by which the packet came in */
#define INTERFACE_HAS_INDEX 0x08
#define INTERFACE_HAS_ADDRESS 0x04
#define INTERFACE_HAS_NAME 0x02
#define AFI_IPV4 1

struct extension_object {
	uint16_t len;
	uint8_t class, type;
};

/*
 * Switches that parse RoCE find a BTH. Its ICRC is wrong, and one that may arrive names QP 0, which
 * RoCE lacks, so no NIC would take it. An ICMPv4 error may end with the UDP header: there the id is
 * the IP id.
 */
struct datagram {
	struct udphdr udp;
	uint8_t opcode;
	uint8_t zero[3];
	uint32_t qpn;
	uint16_t psn_high;
	uint16_t id;
	uint32_t icrc;
};

static uint32_t checksum_add(uint32_t sum, const void *data, size_t len)
{
	const uint8_t *bytes = data;

	for (size_t i = 0; i < len; i += 2)
		sum += bytes[i] << 8 | bytes[i + 1];
	return sum;
}

static uint16_t checksum_fold(uint32_t sum)
{
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return htons(~sum);
}

static uint16_t datagram_checksum(const struct datagram *datagram, const struct ip6_hdr *ip)
{
	uint32_t sum = IPPROTO_UDP + sizeof(*datagram);

	sum = checksum_add(sum, &ip->ip6_src, sizeof(ip->ip6_src));
	sum = checksum_add(sum, &ip->ip6_dst, sizeof(ip->ip6_dst));
	sum = checksum_add(sum, datagram, sizeof(*datagram));
	return checksum_fold(sum) ?: 0xffff;
}

size_t trace_packet_build(uint8_t buf[TRACE_PACKET_MAX], const struct trace_packet *packet)
{
	struct datagram datagram = {
		.udp.source = htons(packet->src_port),
		.udp.dest = htons(packet->dst_port),
		.udp.len = htons(sizeof(datagram)),
		.opcode = TRACE_OPCODE,
		.qpn = htonl(packet->qpn),
		.id = htons(packet->id),
	};
	size_t len;

	if (addr_family(&packet->dst) == AF_INET) {
		/* The kernel fills in the checksum. */
		struct iphdr ip = {
			.version = 4,
			.ihl = sizeof(ip) / 4,
			.tos = packet->traffic_class,
			.tot_len = htons(sizeof(ip) + sizeof(datagram)),
			.id = datagram.id,
			.frag_off = htons(IP_DF),
			.ttl = packet->ttl,
			.protocol = IPPROTO_UDP,
		};

		memcpy(&ip.saddr, packet->src.bytes + 12, sizeof(ip.saddr));
		memcpy(&ip.daddr, packet->dst.bytes + 12, sizeof(ip.daddr));
		memcpy(buf, &ip, len = sizeof(ip));
	} else {
		/* A switch may hash the label, so it is the one that a QP on this port has. */
		struct ip6_hdr ip = {
			.ip6_flow = htonl(
				6 << 28 | packet->traffic_class << 20 |
				(packet->no_label ? 0 : roce_port_to_label(packet->src_port))),
			.ip6_plen = datagram.udp.len,
			.ip6_nxt = IPPROTO_UDP,
			.ip6_hlim = packet->ttl,
		};

		memcpy(&ip.ip6_src, &packet->src, sizeof(ip.ip6_src));
		memcpy(&ip.ip6_dst, &packet->dst, sizeof(ip.ip6_dst));
		datagram.udp.check = datagram_checksum(&datagram, &ip);
		memcpy(buf, &ip, len = sizeof(ip));
	}
	memcpy(buf + len, &datagram, sizeof(datagram));
	return len + sizeof(datagram);
}

size_t trace_packet_answer(uint8_t buf[TRACE_REPLY_MAX], struct addr *sender,
			   const struct addr *local, struct trace_arrival arrival,
			   const uint8_t *probe, size_t len)
{
	int family = addr_family(local);
	size_t header = family == AF_INET ? sizeof(struct iphdr) : sizeof(struct ip6_hdr);
	size_t width = family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	struct icmphdr icmp = {
		.type = family == AF_INET ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH,
		.code = family == AF_INET ? ICMP_PORT_UNREACH : ICMP6_DST_UNREACH_NOPORT,
	};
	static const uint8_t start[10] = { TRACE_OPCODE };
	size_t size = header + sizeof(struct datagram);
	struct addr dst;

	if (len < size || memcmp(probe + header + sizeof(struct udphdr), start, sizeof(start)) != 0)
		return 0;
	*sender = addr_from_raw(family, probe + header - 2 * width);
	dst = addr_from_raw(family, probe + header - width);
	if (!addr_equal(&dst, local) || !addr_is_routable(sender))
		return 0;
	memcpy((uint8_t *)&icmp + ARRIVAL_OFFSET, &arrival, sizeof(arrival));
	/* The kernel sums ICMPv6 by itself. */
	if (family == AF_INET)
		icmp.checksum = checksum_fold(
			checksum_add(checksum_add(0, &icmp, sizeof(icmp)), probe, size));
	memcpy(mempcpy(buf, &icmp, sizeof(icmp)), probe, size);
	return sizeof(icmp) + size;
}

static void reply_take_arrival(struct trace_reply *reply, const void *icmp)
{
	if (reply->verdict == TRACE_ARRIVED)
		memcpy(&reply->arrival, (const uint8_t *)icmp + ARRIVAL_OFFSET,
		       sizeof(reply->arrival));
	if (reply->arrival.member > BOND_MAX_MEMBERS)
		reply->arrival = (struct trace_arrival){};
}

struct cursor {
	const uint8_t *at;
	size_t left;
};

/* Copies @size bytes and moves on by @skip, which is no less. */
static bool cursor_take(struct cursor *cursor, void *to, size_t size, size_t skip)
{
	if (skip < size || cursor->left < skip)
		return false;
	memcpy(to, cursor->at, size);
	cursor->at += skip;
	cursor->left -= skip;
	return true;
}

static bool cursor_take_ip(struct cursor *cursor, struct iphdr *ip)
{
	return cursor->left &&
	       cursor_take(cursor, ip, sizeof(*ip), (size_t)(*cursor->at & 0xf) * 4);
}

static void reply_take_interface(struct trace_reply *reply, struct cursor *object, uint8_t type)
{
	uint16_t afi;
	uint32_t skipped;
	uint8_t len;

	if (type & INTERFACE_HAS_INDEX && !cursor_take(object, &skipped, 0, sizeof(skipped)))
		return;
	if (type & INTERFACE_HAS_ADDRESS &&
	    (!cursor_take(object, &afi, sizeof(afi), 2 * sizeof(afi)) ||
	     !cursor_take(object, &skipped, 0,
			  ntohs(afi) == AFI_IPV4 ? sizeof(struct in_addr) :
						   sizeof(struct in6_addr))))
		return;
	/* The length counts its own byte. */
	if (type & INTERFACE_HAS_NAME && cursor_take(object, &len, 1, 1) && len &&
	    len <= sizeof(reply->interface))
		cursor_take(object, reply->interface, len - 1, len - 1);
}

/* @cursor is at the quote. Switches that predate RFC 4884 give no length, and quote the least. */
static void reply_take_extensions(struct trace_reply *reply, struct cursor cursor, size_t quote)
{
	struct extension_object object;
	uint16_t header[2];

	if (!cursor_take(&cursor, header, 0, MAX(quote, QUOTE_MIN)) || cursor.left % 2 ||
	    !cursor.left || *cursor.at >> 4 != EXTENSION_VERSION)
		return;
	if (!cursor_take(&cursor, header, sizeof(header), sizeof(header)) ||
	    (header[1] && checksum_fold(checksum_add(0, cursor.at - sizeof(header),
						     cursor.left + sizeof(header)))))
		return;
	for (struct cursor body = cursor; cursor.left >= sizeof(object); body = cursor) {
		memcpy(&object, cursor.at, sizeof(object));
		if (!cursor_take(&cursor, &object, sizeof(object), ntohs(object.len)))
			return;
		body = (struct cursor){ body.at + sizeof(object),
					ntohs(object.len) - sizeof(object) };
		if (object.class == CLASS_INTERFACE && !(object.type & INTERFACE_ROLE))
			reply_take_interface(reply, &body, object.type);
	}
}

static bool reply_parse_v4(struct trace_reply *reply, struct cursor *cursor)
{
	struct icmphdr icmp;
	struct udphdr udp;
	struct iphdr ip;

	if (!cursor_take_ip(cursor, &ip) || !cursor_take(cursor, &icmp, sizeof(icmp), sizeof(icmp)))
		return false;
	reply_take_extensions(reply, *cursor, (size_t)4 * ((const uint8_t *)&icmp)[5]);
	if (!cursor_take_ip(cursor, &ip) || ip.protocol != IPPROTO_UDP ||
	    !cursor_take(cursor, &udp, sizeof(udp), sizeof(udp)))
		return false;
	reply->probe = (struct trace_packet){
		addr_from_raw(AF_INET, &ip.saddr),
		addr_from_raw(AF_INET, &ip.daddr),
		ntohs(udp.source),
		ntohs(udp.dest),
		ntohs(ip.id),
		.ttl = ip.ttl,
	};
	if (icmp.type == ICMP_DEST_UNREACH)
		reply->verdict = icmp.code == ICMP_PORT_UNREACH ? TRACE_ARRIVED : TRACE_REFUSED;
	reply_take_arrival(reply, &icmp);
	return icmp.type == ICMP_DEST_UNREACH ||
	       (icmp.type == ICMP_TIME_EXCEEDED && icmp.code == ICMP_EXC_TTL);
}

static bool reply_parse_v6(struct trace_reply *reply, struct cursor *cursor)
{
	struct datagram datagram;
	struct icmp6_hdr icmp;
	struct ip6_hdr ip;

	if (!cursor_take(cursor, &icmp, sizeof(icmp), sizeof(icmp)))
		return false;
	reply_take_extensions(reply, *cursor, (size_t)8 * icmp.icmp6_data8[0]);
	if (!cursor_take(cursor, &ip, sizeof(ip), sizeof(ip)) || ip.ip6_nxt != IPPROTO_UDP ||
	    !cursor_take(cursor, &datagram, sizeof(datagram), sizeof(datagram)))
		return false;
	reply->probe = (struct trace_packet){
		addr_from_raw(AF_INET6, &ip.ip6_src),
		addr_from_raw(AF_INET6, &ip.ip6_dst),
		ntohs(datagram.udp.source),
		ntohs(datagram.udp.dest),
		ntohs(datagram.id),
		.ttl = ip.ip6_hlim,
	};
	if (icmp.icmp6_type == ICMP6_DST_UNREACH)
		reply->verdict =
			icmp.icmp6_code == ICMP6_DST_UNREACH_NOPORT ? TRACE_ARRIVED : TRACE_REFUSED;
	reply_take_arrival(reply, &icmp);
	return icmp.icmp6_type == ICMP6_DST_UNREACH ||
	       (icmp.icmp6_type == ICMP6_TIME_EXCEEDED &&
		icmp.icmp6_code == ICMP6_TIME_EXCEED_TRANSIT);
}

bool trace_packet_parse(struct trace_reply *reply, int family, const uint8_t *buf, size_t len)
{
	struct cursor cursor = { buf, len };

	*reply = (struct trace_reply){ .verdict = TRACE_EXPIRED };
	return family == AF_INET ? reply_parse_v4(reply, &cursor) : reply_parse_v6(reply, &cursor);
}
