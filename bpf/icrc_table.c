// SPDX-License-Identifier: GPL-2.0-only
/* Prints the table's initialiser at build time, so that an object loaded by hand is complete. */
#include <stdint.h>
#include <stdio.h>

#include "bpf/icrc_table.h"

static uint32_t crc_add(uint32_t crc, uint8_t byte)
{
	crc ^= byte;
	for (int i = 0; i < 8; i++)
		crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
	return crc;
}

int main(void)
{
	uint32_t row[64];

	/* The shortest row: the ports, and the ICRC itself, which is not summed. */
	for (int i = 0; i < 64; i++) {
		unsigned int flipped = i % 16 << i / 16 * 4;

		row[i] = crc_add(crc_add(crc_add(crc_add(0, flipped >> 8), flipped), 0), 0);
	}
	for (int length = 8; length <= ICRC_MAX_LENGTH; length += 4) {
		printf("[%d] = {", length / 4);
		for (int i = 0; i < 64; i++) {
			printf("%s%#x,%s", i % 16 ? "" : "{", row[i], i % 16 < 15 ? "" : "},");
			for (int byte = 0; byte < 4; byte++)
				row[i] = crc_add(row[i], 0);
		}
		printf("},\n");
	}
	return fflush(stdout) ? 1 : 0;
}
