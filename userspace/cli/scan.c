// SPDX-License-Identifier: GPL-2.0-only
#include "cli/scan.h"

#include "base/text.h"
#include "cli/resolve.h"
#include "formats/hosts.h"

#define MAX_ABSENT_SHOWN 8
#define MAX_NAMED 32768

int scan_add_host(struct cli *cli, json_t *args, const char *host)
{
	struct addr addr;

	if (resolve_host(&addr, host, AF_UNSPEC, &cli->err))
		return -1;
	if (!json_object_get(args, "hosts"))
		json_object_set_new(args, "hosts", json_array());
	return json_array_append_new(json_object_get(args, "hosts"), addr_json(&addr));
}

int scan_add_file(struct cli *cli, json_t *args, const char *path)
{
	struct host_nics nics;
	struct names hosts;
	int ret;

	if (read_hosts_within(&hosts, path, MAX_NAMED, &cli->err))
		return -1;
	ret = hosts_index_nics(&nics, &hosts, MAX_NAMED, &cli->err);
	for (size_t i = 0; !ret && i < nics.set.names.n; i++)
		ret = scan_add_host(cli, args, nics.set.names.at[i]);
	host_nics_free(&nics);
	names_free(&hosts);
	return ret ? error_prefix(&cli->err, "%s: ", path) : 0;
}

json_t *scan_await(struct cli *cli, const char *command, json_t *args)
{
	struct progress progress = {};
	json_t *result;

	json_object_set_new(args, "fresh", json_true());
	while ((result = client_call(cli, command, json_incref(args))) &&
	       json_object_get(result, "running")) {
		progress_wait(&progress, "%g of %g hosts are done",
			      field_number(result, "hosts_done"), field_number(result, "hosts"));
		json_decref(result);
		json_object_del(args, "fresh");
		json_object_del(args, "hosts");
	}
	progress_end(&progress);
	return result;
}

json_t *scan_whole(struct cli *cli, const char *command, json_t *args)
{
	json_t *result = NULL;

	if (args && !json_object_set_new(args, "whole", json_true()))
		result = scan_await(cli, command, args);
	json_decref(args);
	return result;
}

void scan_print_doubts(const json_t *result)
{
	json_t *absent = json_object_get(result, "left_out"), *note;
	size_t n = json_array_size(absent), i;

	for (i = 0; i < MIN(n, MAX_ABSENT_SHOWN); i++)
		printf("%s is left out: %s.\n", field_text(json_array_get(absent, i), "host"),
		       field_text(json_array_get(absent, i), "reason"));
	if (n > MAX_ABSENT_SHOWN)
		printf("So are %zu more hosts; -j lists them.\n", n - MAX_ABSENT_SHOWN);
	json_array_foreach(json_object_get(result, "notes"), i, note) {
		fputs("Note: ", stdout);
		output_value(note);
		puts(".");
	}
}
