// SPDX-License-Identifier: GPL-2.0-only
#include "formats/key_file.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/lines.h"

#define KEY_MIN_LENGTH 32
#define KEY_RECIPE "make one with 'head -c 32 /dev/urandom | base64'"

static int key_take_line(void *context, const struct line *line, struct error *err)
{
	size_t len = strlen(line->text);
	struct key *key = context;

	if (key->present)
		return error_set(err, "a second key; keep one line");
	if (len < KEY_MIN_LENGTH)
		return error_set(err, "the key has %zu characters and needs %d; " KEY_RECIPE, len,
				 KEY_MIN_LENGTH);
	*key = key_make(line->text, len);
	return 0;
}

int read_key(struct key *key, const char *path, struct error *err)
{
	struct stat st;

	*key = (struct key){};
	if (stat(path, &st))
		return error_set(err, "cannot open %s: %s", path, strerror(errno));
	if (st.st_mode & (S_IRWXO | S_IWGRP) || (st.st_uid && st.st_uid != geteuid()))
		return error_set(err, "other users can read or change %s; %s", path,
				 "give it to the agent's user, with mode 600");
	if (lines_read(path, key_take_line, key, err))
		return -1;
	return key->present ? 0 : error_set(err, "%s holds no key; " KEY_RECIPE, path);
}
