// SPDX-License-Identifier: GPL-2.0-only
/* The files in the run and state directories, which the next agent takes over. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "linux/io.h"

static const char *const dir_options[] = {
	[STORE_RUN] = "--run-dir", [STORE_STATE] = "--state-dir"
};

static const char *store_dir_name(struct io *io, enum store_dir dir)
{
	return dir == STORE_STATE ? linux_of(io)->state_dir : linux_of(io)->run_dir;
}

static char *store_path(struct io *io, enum store_dir dir, const char *name)
{
	return xasprintf("%s/%s", store_dir_name(io, dir), name);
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

int linux_store_write(struct io *io, enum store_dir dir, const char *name, json_t *value,
		      struct error *err)
{
	char *path = store_path(io, dir, name), *draft = xasprintf("%s.new", path);
	int ret = 0;

	if (store_create(draft, value) || rename(draft, path)) {
		ret = error_set(err, "cannot write %s: %s; give the agent a writable %s with room",
				path, strerror(errno), dir_options[dir]);
		unlink(draft);
	}
	json_decref(value);
	free(draft);
	free(path);
	return ret;
}

int linux_store_remove(struct io *io, enum store_dir dir, const char *name, struct error *err)
{
	char *path = store_path(io, dir, name);
	int ret = 0;

	if (unlink(path) && errno != ENOENT)
		ret = error_set(err, "cannot remove %s: %s; make its directory writable", path,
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
static void store_read(struct io *io, enum store_dir dir, const char *name, store_take_t *take,
		       void *context)
{
	char *path = store_path(io, dir, name);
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

int linux_store_load(struct io *io, enum store_dir dir, const char *pattern, store_take_t *take,
		     void *context, struct error *err)
{
	struct dirent **entries;
	int n = scandir(store_dir_name(io, dir), &entries, NULL, alphasort);

	if (n < 0)
		return error_set(err, "cannot read %s: %s; run as root, or give %s",
				 store_dir_name(io, dir), strerror(errno), dir_options[dir]);
	for (int i = 0; i < n; i++) {
		if (!fnmatch(pattern, entries[i]->d_name, 0))
			store_read(io, dir, entries[i]->d_name, take, context);
		free(entries[i]);
	}
	free(entries);
	return 0;
}
