/* SPDX-License-Identifier: GPL-2.0-only */
/* A fuzz target's input. */
#ifndef ROCEMP_SELFTESTS_FUZZ_TEXT_H
#define ROCEMP_SELFTESTS_FUZZ_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Part of an input. It need not end in a zero. */
struct text {
	const char *at;
	size_t len;
};

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Cuts off and gives what comes before the next @end. */
struct text text_cut(struct text *text, char end);
bool text_is(struct text text, const char *word);
/* To be freed. */
char *text_copy(struct text text);
/* Changes each byte for which @mask has no dot. A final '|' ends the data. Gives the new length. */
size_t text_damage(struct text mask, void *data, size_t len, size_t room);

#endif
