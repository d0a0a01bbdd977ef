/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_BPF_ICRC_TABLE_H
#define ROCEMP_BPF_ICRC_TABLE_H

/*
 * CRC-32 is linear: flipping bits of the source port flips bits of the ICRC that depend only on
 * which were flipped, and on how many bytes follow. Entry [length / 4][i][n] of the table is the
 * change in the ICRC when nibble i of the port, counted from the low end, is XORed with n.
 */

/* A UDP length: the largest RoCE MTU, and room for the largest set of headers. */
#define ICRC_MAX_LENGTH (4096 + 64)
#define ICRC_NR_ROWS (ICRC_MAX_LENGTH / 4 + 1)

#endif
