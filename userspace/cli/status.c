// SPDX-License-Identifier: GPL-2.0-only
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/health.h"

#define MAX_CAUSES 4

static void status_print_qps(const struct cli *cli, json_t *device)
{
	static const struct column columns[] = {
		{ "QP", "qpn" },
		{ "PEER", "peer" },
		{ "PEER-QP", "peer_qpn" },
		{ "PROCESS", "process" },
		{ "ACTUATOR", "actuator" },
		{ "MOVABLE", "movable" },
		{ "NOTE", "mobility" },
		{},
	};
	json_t *qps = json_object_get(device, "first_qps");
	size_t nr_qps = json_integer_value(json_object_get(device, "qps"));

	if (!json_array_size(qps))
		return;
	putchar('\n');
	output(cli, qps, columns);
	if (nr_qps > json_array_size(qps))
		printf("and %zu more; see 'rocemp flow show'\n", nr_qps - json_array_size(qps));
}

static void status_print(const struct cli *cli, json_t *devices)
{
	static const struct column fields[] = {
		{ "device", "dev" },
		{ "RDMA device", "rdma_dev" },
		{ "addresses", "addresses" },
		{ "mode", "mode" },
		{ "actuator", "actuator" },
		{ "policy", "policy" },
		{ "policy limit", "policy_limit" },
		{ "planner", "planner" },
		{ "state", "summary" },
		{ "rules", "rules" },
		{ "probing", "probing" },
		{ "reflector", "reflector" },
		{ "measured Mbit/s", "measured_mbit" },
		{ "counters", "counters" },
		{},
	};
	json_t *device, *value;
	const char *name;
	void *next;
	size_t i;

	json_array_foreach(devices, i, device) {
		json_t *counters = json_object_get(device, "counters");

		json_object_foreach_safe(counters, next, name,
					 value) if (!json_integer_value(value))
			json_object_del(counters, name);
		putchar('\n');
		output(cli, device, fields);
		status_print_qps(cli, device);
	}
}

static double device_trouble(const json_t *device)
{
	return field_number(device, "bad_links");
}

static void status_print_table(const struct cli *cli, json_t *devices)
{
	static const struct column columns[] = {
		{ "DEV", "dev" },
		{ "RDMA", "rdma_dev" },
		{ "ACTUATOR", "actuator" },
		{ "POLICY", "policy" },
		{ "PATHS", "probed_paths" },
		{ "BAD-LINKS", "bad_links" },
		{ "STATE", "summary" },
		{},
	};

	rows_sort(devices, device_trouble);
	putchar('\n');
	output(cli, devices, columns);
	puts("\nFor a device's counters and QPs, see 'rocemp status --dev IFNAME'.");
}

static int status_run(struct cli *cli, int argc, char **argv)
{
	json_t *devices = client_call(cli, "status", client_parse(cli, argc, argv, 0, 0));
	json_t *health = devices ? client_call(cli, "health", json_object()) : NULL;
	json_t *device, *status;
	bool steering = false;
	size_t i;

	if (!health) {
		json_decref(devices);
		return -1;
	}
	json_array_foreach(devices, i, device)
		steering |= json_is_true(json_object_get(device, "steering"));
	status = json_pack("{so sO sb sb so}", "health", health, "version",
			   json_object_get(health, "version"), "ready", true, "steering", steering,
			   "devices", devices);
	if (cli->json) {
		output(cli, status, NULL);
	} else {
		printf("rocemp %s is ", field_text(health, "version"));
		health_print(health, MAX_CAUSES);
		(json_array_size(devices) > 1 ? status_print_table : status_print)(cli, devices);
	}
	json_decref(status);
	return 0;
}

const struct command status_command = {
	.name = "status",
	.summary = "say whether traffic is being steered",
	.help = "Usage: rocemp status [--dev IFNAME]\n\n"
		"Exits 0 once the agent is ready. Several devices get a line each. One device shows\n"
		"with its QPs and its counters, of which those that are 0 show only with -j.\n",
	.run = status_run,
};
