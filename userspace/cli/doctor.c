// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "lib/text.h"
#include "lib/util.h"
#include "observe/host.h"
#include "observe/nic.h"

#define OK "ok"
#define WARNING "warning"
#define PROBLEM "problem"

static void note(json_t *rows, const char *dev, const char *check, const char *state,
		 const char *finding)
{
	json_array_append_new(rows, json_pack("{so? ss ss so}", "dev", dev ? text_json(dev) : NULL,
					      "check", check, "state", state, "finding",
					      text_json(finding)));
}

/* @bad is the state if the test fails. */
static void note_test(json_t *rows, const struct nic *nic, const char *check, const char *bad,
		      int (*test)(const struct nic *nic, struct error *why), const char *good)
{
	struct error why;
	bool failed = test(nic, &why);

	note(rows, nic->name, check, failed ? bad : OK, failed ? why.text : good);
}

static int nic_check_rdma(const struct nic *nic, struct error *why)
{
	if (nic->rdma_port)
		return 0;
	return error_set(why,
			 "no RDMA device has a RoCEv2 GID on it; see 'rdma link', and name the "
			 "VLAN or bond that has the address");
}

static int nic_check_carrier(const struct nic *nic, struct error *why)
{
	return nic->up ? 0 : error_set(why, "it is down; set it up, and check its cable");
}

static int nic_check_module(const struct nic *nic, struct error *why)
{
	return host_has_module() ? 0 : host_explain_no_module(why);
}

static void examine_nic(json_t *rows, const struct nic *nic)
{
	char *gid = xasprintf("%s has %s", nic->rdma_name,
			      addr_str(addr_is_none(&nic->addr4) ? &nic->addr6 : &nic->addr4));

	note_test(rows, nic, "gid", PROBLEM, nic_check_rdma, gid);
	free(gid);
	note_test(rows, nic, "link", PROBLEM, nic_check_carrier, "up");
	if (nic->rdma_port) {
		note_test(rows, nic, "driver", WARNING, nic_check_driver,
			  nic->offloaded ? "by its source, it takes the port from the flow label" :
					   "Soft-RoCE takes the port from the flow label");
		note(rows, nic->name, "actuator", OK,
		     nic->offloaded ? "label or verbs; eBPF sees none of this NIC's RoCE packets" :
				      "packet, label or verbs");
	}
	note_test(rows, nic, "module", WARNING, nic_check_module, "loaded");
	note_test(rows, nic, "subnet", PROBLEM, nic_check_subnet,
		  "no other device takes its traffic");
	if (nic->bond.ifindex)
		note_test(rows, nic, "bond", WARNING, nic_check_bond,
			  "the source port picks the member");
}

static int examine(json_t *rows, const char *dev, struct error *err)
{
	struct if_nameindex *links = if_nameindex();
	struct error why;
	struct nic nic;

	if (!links)
		return error_set(err, "cannot list the network devices: %s", strerror(errno));
	if (dev && nic_discover(&nic, dev, &why))
		note(rows, dev, "gid", PROBLEM, why.text);
	else if (dev)
		examine_nic(rows, &nic);
	for (const struct if_nameindex *link = links; !dev && link->if_index; link++)
		if (!nic_discover(&nic, link->if_name, &why) && nic.rdma_port)
			examine_nic(rows, &nic);
	if_freenameindex(links);
	if (!json_array_size(rows))
		note(rows, NULL, "gid", PROBLEM,
		     "no device has a routable RoCEv2 GID; see 'rdma link' and 'ip address'");
	return 0;
}

static void examine_agent(json_t *rows, const struct cli *cli)
{
	struct cli quiet = *cli;
	json_t *devices = client_call(&quiet, "status", json_object()), *device;
	size_t i;

	if (!devices)
		note(rows, NULL, "agent", WARNING, quiet.err.text);
	json_array_foreach(devices, i, device)
		note(rows, json_string_value(json_object_get(device, "dev")), "agent", OK,
		     json_string_value(json_object_get(device, "summary")) ?: "running");
	json_decref(devices);
}

static int doctor_run(struct cli *cli, int argc, char **argv)
{
	static const struct column columns[] = {
		{ "DEV", "dev" },
		{ "CHECK", "check" },
		{ "STATE", "state" },
		{ "FINDING", "finding" },
		{},
	};
	json_t *args = client_parse(cli, argc, argv, 0, 0), *rows = json_array(), *row;
	int ret = args ? examine(rows, json_string_value(json_object_get(args, "dev")), &cli->err) :
			 -1;
	size_t i;

	if (!ret) {
		examine_agent(rows, cli);
		output(cli, rows, columns);
		json_array_foreach(rows, i, row)
			ret |= !strcmp(json_string_value(json_object_get(row, "state")), PROBLEM);
	}
	json_decref(rows);
	json_decref(args);
	return ret;
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "check that this host can be steered",
	.help = "Usage: rocemp doctor [--dev IFNAME]\n\n"
		"Looks at each RoCE device, and gives the fix for each finding. It changes nothing\n"
		"and sends nothing; 'rocemp path show PEER' tests the fabric. Exits 1 on a problem.\n",
	.run = doctor_run,
};
