/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_SELFTESTS_SENDER_H
#define ROCEMP_SELFTESTS_SENDER_H

enum sender_mode {
	SENDER_BLIND, /* moves without a hold */
	SENDER_ACK,
	SENDER_TIME,
	SENDER_FAILOVER, /* waits for an ACK, then replaces that move by one with no wait */
	SENDER_BAD, /* asks for a port that is out of range */
	SENDER_SPRAY,
};

#endif
