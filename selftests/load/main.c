// SPDX-License-Identifier: GPL-2.0-only
/*
 * An RC workload over all the Soft-RoCE devices of one machine. It owns both ends of each QP, so
 * it needs no rendezvous and has one clock. Its verbs objects live until it exits.
 */
#include <stdio.h>

#include "selftests/load/load.h"

static int load_connect(struct load *load)
{
	size_t size = load->config.message + LOAD_NR_OFFSETS;
	uint64_t seed = 1;

	load->source = xcalloc(size, 1);
	for (size_t i = 0; i < size; i++)
		load->source[i] = rng_next(&seed);
	vec_for_each(host, &load->hosts)
		if (host_start(load, host))
			return -1;
	vec_for_each(conn, &load->conns)
		if (conn_connect(load, conn))
			return -1;
	return 0;
}

int main(int argc, char **argv)
{
	static struct load load;
	int parsed = config_parse(&load.config, argc, argv, &load.err);

	if (parsed > 0)
		return 0;
	load.rounds = json_array();
	load.timeline = json_array();
	if (parsed || work_prepare(&load) || load_connect(&load) || report_count(&load, -1) ||
	    run_rounds(&load) || report_count(&load, 1)) {
		fprintf(stderr, "rocemp-load: %s\n", load.err.text);
		return 2;
	}
	return !report_print(&load);
}
