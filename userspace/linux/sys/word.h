/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_SYS_WORD_H
#define ROCEMP_LINUX_SYS_WORD_H

struct word {
	char text[64];
};

/* Gives the first line of a file in /sys or /proc, which is empty if there is none. Frees @path. */
struct word file_line(char *path);
/* Likewise, up to the first blank. */
struct word file_word(char *path);
/* The last part of the path that a symbolic link holds. */
struct word file_link(char *path);

#endif
