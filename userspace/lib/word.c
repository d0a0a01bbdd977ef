// SPDX-License-Identifier: GPL-2.0-only
#include "lib/word.h"

#include <stdio.h>
#include <stdlib.h>

struct word file_word(char *path)
{
	FILE *file = fopen(path, "re");
	struct word word = {};

	if (file) {
		if (fscanf(file, "%63[^\n]", word.text) != 1)
			word = (struct word){};
		fclose(file);
	}
	free(path);
	return word;
}
