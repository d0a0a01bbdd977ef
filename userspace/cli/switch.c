// SPDX-License-Identifier: GPL-2.0-only
#include "act/switch.h"

#include <errno.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "lib/text.h"
#include "lib/util.h"

static void switch_add_row(json_t *rows, const char *dev, const char *what, bool on)
{
	json_array_append_new(
		rows, json_pack("{so ss sb}", "dev", text_json(dev), "part", what, "enabled", on));
}

/* Each part is switched even if another cannot be. */
static int switch_device(const struct if_nameindex *link, bool on, json_t *rows, struct error *err)
{
	struct nic nic = { .ifindex = link->if_index };
	int module, programs;

	snprintf(nic.name, sizeof(nic.name), "%s", link->if_name);
	programs = packet_switch(&nic, on, err);
	/* Under eBPF the module steers nothing, but keeps the order of flows that go back. */
	module = programs > 0 && !on ? 0 : label_switch(&nic, on, err);
	if (programs > 0)
		switch_add_row(rows, nic.name, "ebpf", on);
	if (module > 0)
		switch_add_row(rows, nic.name, "module", on);
	return MIN(MIN(module, programs), 0);
}

static int switch_kernel(const char *dev, bool on, json_t *rows, struct error *err)
{
	struct if_nameindex *links = if_nameindex();
	int ret = 0;

	if (!links)
		return error_set(err, "cannot list the network devices: %s", strerror(errno));
	for (const struct if_nameindex *link = links; link->if_index; link++)
		if (!dev || !strcmp(dev, link->if_name))
			ret |= switch_device(link, on, rows, err);
	if_freenameindex(links);
	return ret;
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
	if (dev && !if_nametoindex(dev)) {
		ret = error_set(&cli->err, "no network device '%.64s'; 'ip link' lists them", dev);
	} else {
		/* The kernel first, as the agent may be stuck. */
		ret = switch_kernel(dev, on, rows, &cli->err);
		switch_agent(cli, dev, on, rows);
	}
	if (!ret || json_array_size(rows))
		output(cli, rows, columns);
	json_decref(rows);
	json_decref(args);
	return ret;
}

const struct command off_command = {
	.name = "off",
	.summary = "go back to plain ECMP, with or without an agent",
	.help = "Usage: rocemp off [--dev IFNAME]\n\n"
		"New QPs keep their own ports, and live ones that can move go back to them, in\n"
		"order. A QP that the module steered stays until it closes. Plans are kept.\n",
	.run = switch_run,
};

const struct command on_command = {
	.name = "on",
	.summary = "undo 'off'",
	.help = "Usage: rocemp on [--dev IFNAME]\n",
	.run = switch_run,
};
