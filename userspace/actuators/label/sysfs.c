// SPDX-License-Identifier: GPL-2.0-only
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "actuators/label/module.h"
#include "actuators/actuators.h"
#include "linux/sys/netns.h"
#include "linux/sys/word.h"

/* For messages. */
#define SYSFS_DIR "/sys/class/net/%s/rocemp/%s"

static char *sysfs_path(const struct nic *nic, const char *file)
{
	return xasprintf("%s/class/net/%s/rocemp/%s", netns_sysfs(nic->netns), nic_ifname(nic),
			 file);
}

static DIR *sysfs_open(const struct nic *nic, const char *subdir, struct error *err)
{
	char *path = sysfs_path(nic, subdir);
	DIR *dir = opendir(path);

	if (!dir)
		error_set(err, SYSFS_DIR ": %s; check that the rocemp module is loaded", nic->name,
			  subdir, strerror(errno));
	free(path);
	return dir;
}

static int sysfs_read(DIR *dir, const char *name, json_t *out)
{
	int fd = openat(dirfd(dir), name, O_RDONLY | O_CLOEXEC);
	char text[32] = "";
	ssize_t len;

	if (fd < 0)
		return -1;
	len = read(fd, text, sizeof(text) - 1);
	close(fd);
	return len < 0 ? -1 : json_object_set_new(out, name, json_integer(strtoll(text, NULL, 10)));
}

static int sysfs_is_file(const struct dirent *entry)
{
	return entry->d_type == DT_REG;
}

static int sysfs_read_all(const struct nic *nic, const char *subdir, json_t *out, struct error *err)
{
	DIR *dir = sysfs_open(nic, subdir, err);
	struct dirent **files = NULL;
	int n, ret = 0;

	if (!dir)
		return -1;
	n = scandirat(dirfd(dir), ".", &files, sysfs_is_file, alphasort);
	for (int i = 0; i < n; i++) {
		ret = ret ?: sysfs_read(dir, files[i]->d_name, out);
		free(files[i]);
	}
	if (n < 0 || ret)
		ret = error_set(err, "cannot read " SYSFS_DIR ": %s", nic->name, subdir,
				strerror(errno));
	free(files);
	closedir(dir);
	return ret;
}

int module_counters(const struct nic *nic, json_t *out, struct error *err)
{
	return sysfs_read_all(nic, "counters", out, err);
}

int module_tunables(const struct nic *nic, json_t *out, struct error *err)
{
	return sysfs_read_all(nic, "", out, err);
}

uint64_t module_count(const struct nic *nic, const char *file)
{
	return strtoull(file_word(sysfs_path(nic, file)).text, NULL, 10);
}

/* Returns an errno. */
static int sysfs_write(DIR *dir, const char *name, uint64_t value)
{
	int fd, code;

	if (strchr(name, '/'))
		return ENOENT;
	fd = openat(dirfd(dir), name, O_WRONLY | O_CLOEXEC);
	if (fd < 0)
		return errno;
	code = dprintf(fd, "%" PRIu64, value) < 0 ? errno : 0;
	close(fd);
	return code;
}

int module_tune(const struct nic *nic, const char *name, uint64_t value, struct error *err)
{
	DIR *dir = sysfs_open(nic, "", err);
	int code;

	if (!dir)
		return -1;
	code = sysfs_write(dir, name, value);
	closedir(dir);

	if (code == ENOENT || code == EISDIR)
		return error_set(err, "no tunable \"%s\"; \"rocemp get\" lists them", name);
	if (code == ERANGE)
		return error_set(
			err, "%s cannot be %" PRIu64 "; %s", name, value,
			"Documentation/ABI/testing/sysfs-class-net-rocemp gives its range");
	if (code)
		return error_set(err, "cannot write " SYSFS_DIR ": %s; %s", nic->name, name,
				 strerror(code), "that needs root and a writable /sys");
	return 0;
}

int label_switch(const struct nic *nic, bool on, struct error *err)
{
	struct error absent;
	DIR *dir = sysfs_open(nic, "", &absent);

	if (!dir)
		return 0;
	closedir(dir);
	return module_tune(nic, "enabled", on, err) ?: 1;
}

int reorder_clear(const struct nic *nic, struct error *err)
{
	if (!module_count(nic, "reorder") && !module_count(nic, "counters/reorder_lease_ms"))
		return 0;
	return module_tune(nic, "reorder", 0, err) ?: 1;
}
