/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_ROCE_H
#define ROCEMP_MODEL_ROCE_H

#include <stdint.h>

#define ROCE_UDP_PORT 4791
/* rocemp's own: UDP for end-to-end probes, and TCP between agents. */
#define ROCEMP_PORT 14791
#define ROCE_PORT_MIN 0xc000
#define ROCE_NR_PORTS 0x4000
#define RXE_VENDOR_ID 0xffffff
#define BROADCOM_VENDOR_ID 0x14e4

/* What a driver takes in place of flow label 0. */
static inline uint32_t roce_default_label(uint32_t qpn, uint32_t peer_qpn)
{
	uint64_t product = (uint64_t)qpn * peer_qpn;

	product ^= product >> 20;
	return (product ^ product >> 40) & 0xfffff;
}

/* The source port that a driver derives from a flow label other than 0. */
static inline uint16_t roce_label_to_port(uint32_t label)
{
	return ROCE_PORT_MIN | ((label & 0x3fff) ^ (label >> 14 & 0x3f));
}

/* Label 0 means "use the QP numbers", so the lowest port needs another that folds to 0. */
static inline uint32_t roce_port_to_label(uint16_t port)
{
	return (port & 0x3fff) ?: 0x4001;
}

#endif
