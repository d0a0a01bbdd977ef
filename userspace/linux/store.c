// SPDX-License-Identifier: GPL-2.0-only
/* Jobs and pins are kept in the run directory, so that the next agent can take them over. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "linux/io.h"

static char *store_path(struct io *io, const char *name)
{
	return xasprintf("%s/%s", linux_of(io)->run_dir, name);
}

/* In a directory that others may write to, the name could be a link to any file. */
static int store_create(const char *path, const json_t *value)
{
	FILE *file;
	int fd, ret;

	unlink(path);
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	if (fd < 0)
		return -1;
	file = fdopen(fd, "w");
	if (!file) {
		close(fd);
		return -1;
	}
	ret = json_dumpf(value, file, JSON_COMPACT);
	return fclose(file) ?: ret;
}

int linux_store_write(struct io *io, const char *name, json_t *value, struct error *err)
{
	char *path = store_path(io, name), *draft = xasprintf("%s.new", path);
	int ret = 0;

	if (store_create(draft, value) || rename(draft, path)) {
		ret = error_set(
			err, "cannot write %s: %s; give the agent a writable --run-dir with room",
			path, strerror(errno));
		unlink(draft);
	}
	json_decref(value);
	free(draft);
	free(path);
	return ret;
}

int linux_store_remove(struct io *io, const char *name, struct error *err)
{
	char *path = store_path(io, name);
	int ret = 0;

	if (unlink(path) && errno != ENOENT)
		ret = error_set(err, "cannot remove %s: %s; make the run directory writable", path,
				strerror(errno));
	free(path);
	return ret;
}

/* Whoever can write such a file commands the agent, so it must be the agent's own. */
static FILE *store_open(struct io *io, const char *path, struct stat *st)
{
	int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	FILE *file = NULL;

	if (fd < 0 || fstat(fd, st))
		io_log(io, "ignoring %s: %s", path, strerror(errno));
	else if (!S_ISREG(st->st_mode) || st->st_uid != geteuid() ||
		 st->st_mode & (S_IWGRP | S_IWOTH))
		io_log(io, "ignoring %s: another user may have written it", path);
	else
		file = fdopen(fd, "r");
	if (fd >= 0 && !file)
		close(fd);
	return file;
}

/* A file that cannot be used must not keep the agent from serving the rest. */
static void store_read(struct io *io, const char *name, store_take_t *take, void *context)
{
	char *path = store_path(io, name);
	struct stat st;
	FILE *file = store_open(io, path, &st);
	json_error_t problem;
	struct error err;
	json_t *value;

	if (!file)
		goto free_path;
	value = json_loadf(file, 0, &problem);
	fclose(file);
	if (!value)
		io_log(io, "ignoring %s, line %d: %s", path, problem.line, problem.text);
	else if (take(context, value, st.st_mtime * (int64_t)USEC_PER_SEC, &err))
		io_log(io, "ignoring %s: %s", path, err.text);
	json_decref(value);
free_path:
	free(path);
}

static int store_owns(const struct dirent *entry)
{
	return !fnmatch("job.*.json", entry->d_name, 0) || !strcmp(entry->d_name, "pins.json");
}

int linux_store_load(struct io *io, store_take_t *take, void *context, struct error *err)
{
	struct dirent **entries;
	int n = scandir(linux_of(io)->run_dir, &entries, store_owns, alphasort);

	if (n < 0)
		return error_set(err, "cannot read %s: %s; run as root, or give --run-dir",
				 linux_of(io)->run_dir, strerror(errno));
	for (int i = 0; i < n; i++) {
		store_read(io, entries[i]->d_name, take, context);
		free(entries[i]);
	}
	free(entries);
	return 0;
}
