/* SPDX-License-Identifier: GPL-2.0-only */
/* How a switch picks one of several equal ways. */
#ifndef ROCEMP_SIM_HASH_H
#define ROCEMP_SIM_HASH_H

#include "base/addr.h"

enum hash_kind {
	HASH_LINUX, /* keyed, not linear, and alike in both directions; each way has a range */
	HASH_CRC16, /* the seed is the first remainder; 16 bits of the last, modulo the ways */
	HASH_CRC32,
	HASH_CRC32C,
	NR_HASH_KINDS
};

struct tuple {
	struct addr src, dst;
	uint16_t src_port, dst_port;
	uint8_t protocol;
	uint32_t qpn; /* the destination QP of a RoCE packet */
};

struct hash {
	enum hash_kind kind;
	bool covers_qp;
	uint32_t table[256];
};

extern const char *const hash_names[NR_HASH_KINDS + 1];

void hash_init(struct hash *hash, enum hash_kind kind, bool covers_qp);
/* Gives a number below @nr_ways. A CRC is first rotated by @offset bits. */
uint32_t hash_pick(const struct hash *hash, const struct tuple *tuple, uint64_t seed,
		   unsigned int offset, uint32_t nr_ways);

#endif
