// SPDX-License-Identifier: GPL-2.0-only
/*
 * The kernel forgets the off switch with the module or the BPF programs, so it is also kept as
 * empty files in the directory "switch" of the run directory. "off.DEV" or "on.DEV" decides for a
 * device. A device that has neither is off if there is a file "off".
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "actuators/actuators.h"

#define SWITCH_DIR "%s/switch"

struct marker {
	char name[sizeof("off.") + NIC_NAME_MAX];
};

static struct marker marker_of(const char *dev, bool on)
{
	struct marker marker;

	snprintf(marker.name, sizeof(marker.name), "%s%s%s", on ? "on" : "off", dev ? "." : "",
		 dev ?: "");
	return marker;
}

static bool marker_exists(const char *run_dir, const char *dev, bool on)
{
	char *path = xasprintf(SWITCH_DIR "/%s", run_dir, marker_of(dev, on).name);
	bool exists = !access(path, F_OK);

	free(path);
	return exists;
}

bool switch_is_off(const char *run_dir, const char *dev)
{
	if (marker_exists(run_dir, dev, false))
		return true;
	return marker_exists(run_dir, NULL, false) && !marker_exists(run_dir, dev, true);
}

/* Writes one marker, then removes those that it overrides. Sets errno if it fails. */
static int markers_write(DIR *dir, const char *dev, bool on)
{
	struct marker wanted = marker_of(dev, on), opposite = marker_of(dev, !on);
	const struct dirent *entry;

	if (mknodat(dirfd(dir), wanted.name, S_IFREG | 0644, 0) && errno != EEXIST)
		return -1;
	while ((entry = readdir(dir))) {
		const char *name = entry->d_name;

		if (*name == '.' || !strcmp(name, wanted.name))
			continue;
		if ((!dev || !strcmp(name, opposite.name)) && unlinkat(dirfd(dir), name, 0))
			return -1;
	}
	return 0;
}

static DIR *markers_open(const char *run_dir, const char *path)
{
	if ((mkdir(run_dir, 0755) && errno != EEXIST) || (mkdir(path, 0755) && errno != EEXIST))
		return NULL;
	return opendir(path);
}

int switch_store(const char *run_dir, const char *dev, bool on, struct error *err)
{
	char *path = xasprintf(SWITCH_DIR, run_dir);
	DIR *dir = NULL;
	int ret = 0;

	/* With no record at all, every device is on already. */
	if (!on || !access(path, F_OK)) {
		dir = markers_open(run_dir, path);
		if (!dir || markers_write(dir, dev, on))
			ret = error_set(
				err,
				"cannot record the switch in %s: %s; a restart would undo it, "
				"so make that directory writable and try again",
				path, strerror(errno));
	}
	if (dir)
		closedir(dir);
	free(path);
	return ret;
}
