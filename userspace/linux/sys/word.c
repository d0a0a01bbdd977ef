// SPDX-License-Identifier: GPL-2.0-only
#include "linux/sys/word.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct word file_line(char *path)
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

struct word file_word(char *path)
{
	struct word word = file_line(path);

	word.text[strcspn(word.text, " \t")] = '\0';
	return word;
}

struct word file_link(char *path)
{
	char target[PATH_MAX] = "";
	struct word word = {};

	if (readlink(path, target, sizeof(target) - 1) > 0)
		strncpy(word.text, basename(target), sizeof(word.text) - 1);
	free(path);
	return word;
}
