// SPDX-License-Identifier: GPL-2.0-only
/*
 * Tells from its source ports whether an incoming stream is sprayed. On one path a gap means loss,
 * and to wait for the missing packet would only delay the QP's recovery.
 *
 *	steady	Gaps pass at once. A change of port makes the stream unsure.
 *	unsure	The stream is new, or has changed its port once, as a move does. Gaps wait. Another
 *		change makes it sprayed. A timeout or a short run makes it steady.
 *	sprayed	Gaps wait. A timeout or a long run makes the stream paused.
 *	paused	Gaps wait, because a spray may resume with a gap on the same port. A change of port
 *		makes the stream sprayed, and a timeout makes it steady.
 *
 * A run is a series of new packets with one port and consecutive PSNs. Retransmissions do not
 * count, because even a spraying sender keeps them to one port.
 */
#include <rdma/ib_pack.h>

#include "spray.h"
#include "uapi/rocemp.h"

/* A spray has no run this long unless it gives one port over three quarters of its packets. */
#define ROCEMP_SHORT_RUN 3
/* A spray goes round all of its ports within this many packets. */
#define ROCEMP_LONG_RUN ROCEMP_MAX_PORTS

static void rocemp_spray_change_port(struct rocemp_spray *spray)
{
	spray->run = 0;
	if (spray->state == ROCEMP_SPRAY_STEADY)
		spray->state = ROCEMP_SPRAY_UNSURE;
	else
		spray->state = ROCEMP_SPRAY_SPRAYED;
}

static void rocemp_spray_extend_run(struct rocemp_spray *spray)
{
	if (spray->state == ROCEMP_SPRAY_UNSURE && ++spray->run >= ROCEMP_SHORT_RUN)
		spray->state = ROCEMP_SPRAY_STEADY;
	else if (spray->state == ROCEMP_SPRAY_SPRAYED && ++spray->run >= ROCEMP_LONG_RUN)
		spray->state = ROCEMP_SPRAY_PAUSED;
}

void rocemp_spray_observe(struct rocemp_spray *spray, const struct rocemp_packet *packet,
			  u32 nr_psns)
{
	s32 ahead = rocemp_psn_diff(packet->psn, spray->next_psn);

	/* ACKs are never sprayed, so they say nothing about the READ responses among them. */
	if (packet->opcode == IB_OPCODE_RC_ACKNOWLEDGE)
		return;

	if (!spray->sport || ahead >= 0)
		spray->next_psn = packet->psn + nr_psns;
	if (spray->sport && spray->sport != packet->sport)
		rocemp_spray_change_port(spray);
	else if (ahead > 0)
		spray->run = 0;
	else if (!ahead)
		rocemp_spray_extend_run(spray);
	spray->sport = packet->sport;
}

void rocemp_spray_timeout(struct rocemp_spray *spray)
{
	spray->run = 0;
	if (spray->state == ROCEMP_SPRAY_SPRAYED)
		spray->state = ROCEMP_SPRAY_PAUSED;
	else
		spray->state = ROCEMP_SPRAY_STEADY;
}
