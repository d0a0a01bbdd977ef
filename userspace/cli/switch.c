// SPDX-License-Identifier: GPL-2.0-only
#include "actuators/actuators.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "base/text.h"
#include "base/util.h"
#include "linux/nic.h"
#include "linux/reflector.h"

static void switch_add_row(json_t *rows, const char *dev, const char *what, bool on)
{
	json_array_append_new(
		rows, json_pack("{so ss sb}", "dev", text_json(dev), "part", what, "enabled", on));
}

/* Each part is switched even if another cannot be. */
static int switch_device(const struct nic *nic, bool on, json_t *rows, struct error *err)
{
	int programs = packet_switch(nic, on, err), module, reorder = 0;

	/* Under eBPF the module steers nothing, but keeps the order of flows that go back. */
	module = programs > 0 && !on ? 0 : label_switch(nic, on, err);
	if (programs > 0 && !on)
		reorder = reorder_clear(nic, err);
	if (programs > 0)
		switch_add_row(rows, nic->name, "ebpf", on);
	if (module > 0)
		switch_add_row(rows, nic->name, "module", on);
	return programs < 0 || module < 0 || reorder < 0 ? -1 : 0;
}

static int switch_device_on(const struct nic *nic, json_t *rows, struct error *err)
{
	return switch_device(nic, true, rows, err);
}

static int switch_device_off(const struct nic *nic, json_t *rows, struct error *err)
{
	return switch_device(nic, false, rows, err);
}

typedef int visit_t(const struct nic *nic, json_t *rows, struct error *err);

static int for_each_device_in(const struct netns *netns, const char *dev, visit_t *visit,
			      json_t *rows, struct error *err)
{
	NETNS_SCOPE(netns);
	struct if_nameindex *links = if_nameindex();
	int ret = 0;

	if (!links)
		return error_set(err, "cannot list the network devices: %s", strerror(errno));
	for (const struct if_nameindex *link = links; link->if_index; link++) {
		struct nic nic = { .netns = netns, .ifindex = link->if_index };

		memcpy(nic.name, nic_name(netns, link->if_name).text, sizeof(nic.name));
		if (!dev || !strcmp(dev, nic.name))
			ret |= visit(&nic, rows, err);
	}
	if_freenameindex(links);
	return ret;
}

/*
 * Visits @dev, or every device if that is NULL. A failure does not spare the rest. An agent with
 * our privilege could not have served a namespace that we cannot enter.
 */
static int for_each_device(const char *dev, visit_t *visit, json_t *rows, struct error *err)
{
	int ret = for_each_device_in(NULL, dev, visit, rows, err);
	struct netns_mounts mounts = {};

	if (!dev || strchr(dev, ':'))
		netns_list(&mounts);
	vec_for_each(mount, &mounts) {
		struct netns *netns = netns_open(mount, &(struct error){});

		if (netns)
			ret |= for_each_device_in(netns, dev, visit, rows, err);
		netns_close(netns);
	}
	netns_mounts_free(&mounts);
	return ret;
}

static int device_exists(const struct nic *nic, json_t *rows, struct error *err)
{
	return 1;
}

static int check_device(const char *dev, struct error *err)
{
	if (dev && for_each_device(dev, device_exists, NULL, err) <= 0)
		return error_set(err, "no network device '%.64s'; 'ip link' lists them", dev);
	return 0;
}

/* There may be no agent, so a failure says nothing. */
static void switch_agent(struct cli *cli, const char *dev, bool on, json_t *rows)
{
	struct cli quiet = *cli;
	json_t *result = client_call(
		&quiet, "set",
		json_pack("{ss* ss ss}", "dev", dev, "name", "enabled", "value", on ? "1" : "0"));
	json_t *row;
	size_t i;

	json_array_foreach(result, i, row)
		switch_add_row(rows, json_string_value(json_object_get(row, "dev")), "agent", on);
	json_decref(result);
}

static int switch_run(struct cli *cli, int argc, char **argv)
{
	static const struct column columns[] = {
		{ "DEV", "dev" },
		{ "PART", "part" },
		{ "ENABLED", "enabled" },
		{},
	};
	json_t *args = client_parse(cli, argc, argv, 0, 0), *rows;
	const char *dev = json_string_value(json_object_get(args, "dev"));
	bool on = !strcmp(argv[0], "on");
	int ret;

	if (!args)
		return -1;
	rows = json_array();
	ret = check_device(dev, &cli->err);
	if (!ret) {
		/* The agent comes last, because it may be stuck. */
		ret = switch_store(cli->run_dir, dev, on, &cli->err);
		ret |= for_each_device(dev, on ? switch_device_on : switch_device_off, rows,
				       &cli->err);
		switch_agent(cli, dev, on, rows);
	}
	if (!ret || json_array_size(rows))
		output(cli, rows, columns);
	json_decref(rows);
	json_decref(args);
	return ret;
}

static int clear_device(const struct nic *nic, json_t *rows, struct error *err)
{
	static const struct {
		const char *name;
		int (*clear)(const struct nic *nic, struct error *err);
	} parts[] = {
		{ "rules", label_clear },
		{ "reordering", reorder_clear },
		{ "ebpf", packet_clear },
		{ "reflector", reflector_clear },
	};
	int ret = 0;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		int cleared = parts[i].clear(nic, err);

		if (cleared > 0)
			json_array_append_new(rows,
					      json_pack("{so ss}", "dev", text_json(nic->name),
							"part", parts[i].name));
		if (cleared < 0)
			ret = -1;
	}
	return ret;
}

/* An agent locks its run directory. */
static int check_no_agent(const char *run_dir, struct error *err)
{
	int fd = open(run_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC), ret = 0;

	if (fd < 0)
		return 0;
	if (flock(fd, LOCK_SH | LOCK_NB))
		ret = error_set(err, "an agent is running in %s; stop it, or use 'rocemp off'",
				run_dir);
	close(fd);
	return ret;
}

static int clear_run(struct cli *cli, int argc, char **argv)
{
	static const struct column columns[] = { { "DEV", "dev" }, { "REMOVED", "part" }, {} };
	json_t *args = client_parse(cli, argc, argv, 0, 0), *rows = json_array();
	const char *dev = json_string_value(json_object_get(args, "dev"));
	int ret = -1;

	if (args && !check_device(dev, &cli->err) && !check_no_agent(cli->run_dir, &cli->err) &&
	    !packet_check_privilege(&cli->err))
		ret = for_each_device(dev, clear_device, rows, &cli->err);
	if (!ret || json_array_size(rows))
		output(cli, rows, columns);
	json_decref(rows);
	json_decref(args);
	return ret;
}

const struct command clear_command = {
	.name = "clear",
	.summary = "remove what a stopped agent left in the kernel",
	.help = "Usage: rocemp clear [--dev IFNAME]\n\n"
		"Removes the module's rules, its reordering, and the eBPF programs.\n"
		"Stored jobs and pins are kept for the next agent.\n",
	.run = clear_run,
};

const struct command off_command = {
	.name = "off",
	.summary = "go back to plain ECMP, with or without an agent",
	.help = "Usage: rocemp off [--dev IFNAME]\n\n"
		"New QPs keep their own ports, and live ones that can move go back to them, in\n"
		"order. A QP that the module steered stays until it closes. Plans are kept.\n"
		"It lasts until 'rocemp on' or a reboot, through restarts of the agent and the module.\n",
	.run = switch_run,
};

const struct command on_command = {
	.name = "on",
	.summary = "undo 'off'",
	.help = "Usage: rocemp on [--dev IFNAME]\n",
	.run = switch_run,
};
