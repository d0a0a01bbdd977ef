// SPDX-License-Identifier: GPL-2.0-only
/*
 * The kernel forgets the off switch with the module or the BPF programs, so it is also kept as
 * empty files in the directory "switch" of the run directory. "off.DEV" or "on.DEV" decides for a
 * device. A device that has neither is off if there is a file "off".
 */
#include "actuators/switch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "actuators/label/module.h"
#include "linux/loop.h"

#define SWITCH_DIR "%s/switch"

struct marker {
	char name[sizeof("off.") + IF_NAMESIZE];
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

/* Closing the actuator sends live QPs back to their own ports in order, and then detaches. */
int packet_clear(const struct nic *nic, struct error *err)
{
	struct nic soft = *nic;
	struct actuator_config config = { .nic = &soft };
	struct actuator *act;
	int ret;

	if (!packet_is_attached(nic))
		return 0;
	ret = sd_event_new(&config.loop);
	if (ret < 0)
		return error_set(err, "cannot start an event loop: %s", strerror(-ret));
	/* The programs may be left from a time when the NIC had Soft-RoCE. */
	soft.offloaded = false;
	act = packet_actuator.open(&config, err);
	if (act)
		packet_actuator.close(act, false);
	sd_event_unref(config.loop);
	return act ? 1 : -1;
}

static void log_leftover(const struct actuator_config *config, struct error *err)
{
	error_prefix(err, "cannot remove what an earlier agent left in force: ");
	if (config->log)
		config->log(config->context, err->text);
}

/* A failure is only logged, because an agent that refused to start would leave them there too. */
static void clear_others(const struct actuator_ops *ops, const struct actuator_config *config)
{
	const struct nic *nic = config->nic;
	struct error err;

	if (ops != &label_actuator && label_clear(nic, &err) < 0)
		log_leftover(config, &err);
	if (ops != &packet_actuator && packet_clear(nic, &err) < 0)
		log_leftover(config, &err);
	/* A lease carries sprays over a restart of the packet actuator. The sysfs switch has none.
	 */
	if ((ops != &packet_actuator || module_count(nic, "reorder")) &&
	    reorder_clear(nic, &err) < 0)
		log_leftover(config, &err);
}

struct actuator *actuator_take_over(const struct actuator_ops *ops,
				    const struct actuator_config *config, struct error *err)
{
	struct actuator *act = ops->open(config, err);

	if (!act)
		return NULL;
	if (switch_is_off(config->run_dir, config->nic->name) &&
	    ops->tune(act, "enabled", 0, err)) {
		ops->close(act, false);
		return NULL;
	}
	clear_others(ops, config);
	return act;
}
