// SPDX-License-Identifier: GPL-2.0-only
#include "base/datagram.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

size_t datagram_headers(int family)
{
	return (family == AF_INET ? sizeof(struct iphdr) : sizeof(struct ip6_hdr)) +
	       DATAGRAM_UDP_HEADER;
}

/* The addresses end the IPv6 header, so all that is summed lies in one run. */
static uint16_t ipv6_udp_checksum(const uint8_t *packet, size_t len)
{
	uint32_t sum = IPPROTO_UDP + len - sizeof(struct ip6_hdr);

	for (size_t i = offsetof(struct ip6_hdr, ip6_src); i < len; i += 2)
		sum += packet[i] << 8 | packet[i + 1];
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return htons(~sum) ?: 0xffff;
}

/* The kernel fills in the checksum. */
static void ipv4_write(uint8_t *packet, size_t len, const struct datagram_header *header)
{
	struct iphdr ip = {
		.version = 4,
		.ihl = sizeof(ip) / 4,
		.tos = header->traffic_class,
		.tot_len = htons(len),
		.id = htons(header->id),
		.frag_off = htons(IP_DF),
		.ttl = header->ttl,
		.protocol = IPPROTO_UDP,
	};

	memcpy(&ip.saddr, header->src.bytes + 12, sizeof(ip.saddr));
	memcpy(&ip.daddr, header->dst.bytes + 12, sizeof(ip.daddr));
	memcpy(packet, &ip, sizeof(ip));
}

static void ipv6_write(uint8_t *packet, size_t len, const struct datagram_header *header)
{
	struct ip6_hdr ip = {
		.ip6_flow = htonl(6 << 28 | header->traffic_class << 20 | header->label),
		.ip6_plen = htons(len - sizeof(ip)),
		.ip6_nxt = IPPROTO_UDP,
		.ip6_hlim = header->ttl,
	};

	memcpy(&ip.ip6_src, &header->src, sizeof(ip.ip6_src));
	memcpy(&ip.ip6_dst, &header->dst, sizeof(ip.ip6_dst));
	memcpy(packet, &ip, sizeof(ip));
}

void datagram_seal(uint8_t *packet, size_t len, const struct datagram_header *header)
{
	int family = addr_family(&header->dst);
	size_t offset = datagram_headers(family) - DATAGRAM_UDP_HEADER;
	struct udphdr udp = {
		.source = htons(header->src_port),
		.dest = htons(header->dst_port),
		.len = htons(len - offset),
	};

	memcpy(packet + offset, &udp, sizeof(udp));
	if (family == AF_INET) {
		ipv4_write(packet, len, header);
		return;
	}
	ipv6_write(packet, len, header);
	udp.check = ipv6_udp_checksum(packet, len);
	memcpy(packet + offset, &udp, sizeof(udp));
}
