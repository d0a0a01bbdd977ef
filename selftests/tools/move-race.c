// SPDX-License-Identifier: GPL-2.0-only
/*
 * rocemp-move-race DEV [US]: one thread connects, modifies, resets and destroys a QP over and over,
 * while another has the module move it. The module may come and go. At SIGTERM it prints how many
 * moves were made and how many failed. It exits with 1 if one of the owner's calls fails. For slow
 * moves, the owner rests for up to US microseconds after each call.
 */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "actuators/label/module.h"
#include "linux/nic.h"
#include "linux/sys/qp.h"
#include "model/roce.h"

#define PEER_QPN 0xabcdef

static atomic_bool ending;
static unsigned long nr_moved, nr_failed, rest_us;
static struct nic nic;
static struct qp_info name = { .peer_qpn = PEER_QPN };

static void on_term(int signal)
{
	ending = true;
}

/* With one CPU, the other thread runs only when this one lets it. */
static void rest(unsigned long us)
{
	if (us)
		usleep(us);
	else
		sched_yield();
}

static void *move_all_along(void *mod)
{
	while (!ending) {
		struct qp_info qp = name;
		struct error why;

		if (module_move(mod, &qp, ROCE_PORT_MIN + nr_moved % 1000, &why))
			nr_failed++;
		else
			nr_moved++;
		rest(rest_us / 8);
	}
	return NULL;
}

static void step(int code, const char *what)
{
	if (code)
		errx(1, "cannot %s a QP: %s", what, strerror(code));
	rest(rest_us ? random() % rest_us : 0);
}

static void live_once(struct ibv_pd *pd, struct ibv_cq *cq, struct ibv_qp_attr *attr)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	if (!qp)
		err(1, "cannot create a QP");
	step(qp_connect(qp, attr), "connect");
	step(ibv_modify_qp(qp, attr, IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER), "modify");
	attr->qp_state = IBV_QPS_RESET;
	step(ibv_modify_qp(qp, attr, IBV_QP_STATE), "reset");
	step(qp_connect(qp, attr), "reconnect");
	step(ibv_destroy_qp(qp), "destroy");
}

int main(int argc, char **argv)
{
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = PEER_QPN,
		.ah_attr = { .is_global = 1, .port_num = 1, .grh.hop_limit = 1 },
	};
	struct ibv_context *device;
	struct module *mod;
	pthread_t mover;
	struct error why;
	struct ibv_pd *pd;
	struct ibv_cq *cq;

	if (argc != 2 && argc != 3)
		errx(2, "usage: rocemp-move-race DEV [US]");
	rest_us = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
	if (nic_discover(&nic, argv[1], &why) || !(device = nic_open_rdma(&nic, &why)) ||
	    !(mod = module_open(&(struct actuator_config){ .nic = &nic }, &why)))
		errx(2, "%s", why.text);
	name.peer = addr_is_none(&nic.addr4) ? nic.addr6 : nic.addr4;
	attr.ah_attr.grh.sgid_index = addr_is_none(&nic.addr4) ? nic.gid6 : nic.gid4;
	memcpy(&attr.ah_attr.grh.dgid, &name.peer, sizeof(attr.ah_attr.grh.dgid));
	pd = ibv_alloc_pd(device);
	cq = ibv_create_cq(device, 1, NULL, NULL, 0);
	signal(SIGTERM, on_term);
	if (!pd || !cq || pthread_create(&mover, NULL, move_all_along, mod))
		err(2, "cannot set up");

	while (!ending)
		live_once(pd, cq, &attr);
	pthread_join(mover, NULL);
	return printf("%lu %lu\n", nr_moved, nr_failed) < 0;
}
