/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_SPRAY_H
#define ROCEMP_SPRAY_H

#include "packet.h"

enum rocemp_spray_state {
	ROCEMP_SPRAY_UNSURE,
	ROCEMP_SPRAY_STEADY,
	ROCEMP_SPRAY_SPRAYED,
	ROCEMP_SPRAY_PAUSED,
};

/* What the source ports of one incoming stream have shown. All zeroes is a stream not yet seen. */
struct rocemp_spray {
	enum rocemp_spray_state state;
	u32 next_psn; /* the one after the highest that has arrived */
	u16 sport; /* of the last packet */
	u16 run; /* new packets from that port since the last gap */
};

/* Takes each packet as it arrives. The packet uses up @nr_psns PSNs. */
void rocemp_spray_observe(struct rocemp_spray *spray, const struct rocemp_packet *packet,
			  u32 nr_psns);
/* Notes that a wait for a missing packet was in vain. */
void rocemp_spray_timeout(struct rocemp_spray *spray);

#endif
