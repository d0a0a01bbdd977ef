// SPDX-License-Identifier: GPL-2.0-only
#include "sim/hash.h"

#include <endian.h>

#include "base/util.h"

const char *const hash_names[] = { "linux", "crc16", "crc32", "crc32c", NULL };

/* The polynomials are written with their lowest power first. */
static const struct {
	uint32_t polynomial;
	unsigned int width;
} crcs[] = {
	[HASH_CRC16] = { 0x8408, 16 },
	[HASH_CRC32] = { 0xedb88320, 32 },
	[HASH_CRC32C] = { 0x82f63b78, 32 },
};

void hash_init(struct hash *hash, enum hash_kind kind, bool covers_qp)
{
	hash->covers_qp = covers_qp;
	hash->kind = kind;
	for (uint32_t byte = 0; byte < ARRAY_SIZE(hash->table); byte++) {
		uint32_t rest = byte;

		for (int bit = 0; bit < 8; bit++)
			rest = rest >> 1 ^ (rest & 1 ? crcs[kind].polynomial : 0);
		hash->table[byte] = rest;
	}
}

static uint64_t addr_fold(const struct addr *addr)
{
	uint64_t words[2];

	memcpy(words, addr, sizeof(words));
	return le64toh(words[0]) ^ le64toh(words[1]);
}

/* Like Linux, it sorts the addresses and the ports first. The mixing is not Linux's SipHash. */
static uint32_t linux_pick(const struct tuple *tuple, uint64_t seed, uint32_t nr_ways)
{
	uint64_t src = addr_fold(&tuple->src), dst = addr_fold(&tuple->dst);
	uint64_t rest = (uint64_t)tuple->protocol << 32 |
			(uint64_t)MIN(tuple->src_port, tuple->dst_port) << 16 |
			MAX(tuple->src_port, tuple->dst_port);

	return (mix64(mix64(mix64(seed ^ MIN(src, dst)) ^ MAX(src, dst)) ^ rest) >> 32) * nr_ways >>
	       32;
}

static uint32_t crc_add(const struct hash *hash, uint32_t crc, const uint8_t *bytes, size_t len)
{
	for (size_t i = 0; i < len; i++)
		crc = crc >> 8 ^ hash->table[(crc ^ bytes[i]) & 0xff];
	return crc;
}

static uint32_t crc_pick(const struct hash *hash, const struct tuple *tuple, uint64_t seed,
			 unsigned int offset, uint32_t nr_ways)
{
	const uint8_t rest[] = { tuple->protocol, tuple->src_port >> 8, tuple->src_port & 0xff,
				 tuple->dst_port >> 8, tuple->dst_port & 0xff };
	const uint8_t qp[] = { tuple->qpn >> 16, tuple->qpn >> 8, tuple->qpn };
	size_t len = addr_family(&tuple->dst) == AF_INET ? 4 : 16, skip = 16 - len;
	unsigned int width = crcs[hash->kind].width;
	uint64_t crc = seed & ((1ULL << width) - 1);

	crc = crc_add(hash, crc, tuple->src.bytes + skip, len);
	crc = crc_add(hash, crc, tuple->dst.bytes + skip, len);
	crc = crc_add(hash, crc, rest, sizeof(rest));
	crc = crc_add(hash, crc, qp, hash->covers_qp ? sizeof(qp) : 0);
	return ((crc << width | crc) >> offset % width & 0xffff) % nr_ways;
}

uint32_t hash_pick(const struct hash *hash, const struct tuple *tuple, uint64_t seed,
		   unsigned int offset, uint32_t nr_ways)
{
	if (nr_ways == 1)
		return 0;
	if (hash->kind == HASH_LINUX)
		return linux_pick(tuple, seed + (hash->covers_qp ? tuple->qpn : 0), nr_ways);
	return crc_pick(hash, tuple, seed, offset, nr_ways);
}
