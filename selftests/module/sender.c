// SPDX-License-Identifier: GPL-2.0-only
/*
 * Puts sender.bpf.c on a device that has a clsact qdisc, in place of an earlier one. Prints a line
 * when it is ready, then owns the device's holds until it is killed. The program stays attached.
 */
#include <err.h>
#include <unistd.h>

#include "actuators/label/module.h"
#include "selftests/module/sender.h"
#include "sender.skel.h"

static const char *const modes[] = {
	[SENDER_BLIND] = "blind",	[SENDER_ACK] = "ack", [SENDER_TIME] = "time",
	[SENDER_FAILOVER] = "failover", [SENDER_BAD] = "bad", [SENDER_SPRAY] = "spray",
};

static unsigned int parse_mode(const char *name)
{
	for (unsigned int mode = 0; mode < ARRAY_SIZE(modes); mode++)
		if (!strcmp(name, modes[mode]))
			return mode;
	errx(2, "no mode '%s'", name);
}

int main(int argc, char **argv)
{
	LIBBPF_OPTS(bpf_tc_opts, filter, .handle = 1, .priority = 1, .flags = BPF_TC_F_REPLACE);
	LIBBPF_OPTS(bpf_tc_hook, hook, .attach_point = BPF_TC_EGRESS);
	struct sender_bpf *bpf = sender_bpf__open();
	struct nic nic = {};
	struct module *mod;
	struct error error;

	if (argc != 4 || !bpf)
		errx(2, "usage: rocemp-sender DEV blind|ack|time|failover|bad|spray WAIT_US");
	nic.ifindex = if_nametoindex(argv[1]);
	bpf->rodata->mode = parse_mode(argv[2]);
	bpf->rodata->wait_us = strtoul(argv[3], NULL, 10);

	mod = module_open(&(struct actuator_config){ .nic = &nic }, &error);
	if (!mod || module_hold_open(mod, &bpf->rodata->hold_ifindex, &error))
		errx(1, "%s", error.text);
	if (sender_bpf__load(bpf))
		err(1, "cannot load the program");
	hook.ifindex = (int)nic.ifindex;
	filter.prog_fd = bpf_program__fd(bpf->progs.sender);
	if (bpf_tc_attach(&hook, &filter))
		err(1, "cannot attach the program");

	puts("ready");
	fflush(stdout);
	return pause();
}
