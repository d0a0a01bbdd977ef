/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_DECIDE_JOINT_PRIVATE_H
#define ROCEMP_DECIDE_JOINT_PRIVATE_H

#include "decide/joint.h"
#include "model/flow.h"
#include "model/learned.h"

/* A job, over all of its NICs. */
struct group {
	bool learned;
	bool connected; /* one of its QPs is more than planned */
	struct claim_rhythm rhythm;
	uint32_t nr_phases;
	uint32_t rota, first_phase; /* its phases are the rota's from there on */
	double load;
};

/* Jobs that take turns, and so are like the phases of one job. */
struct rota {
	uint32_t nr_phases;
	uint32_t stride; /* it spends so many layers in each phase */
};

struct joint_qp {
	const struct claim_qp *claimed;
	const struct pair_paths *pair_paths;
	const struct claim_send *sends;
	uint32_t nr_sends;
	uint32_t claim, group;
	struct joint_place *place;
	struct route *open; /* the routes that cross no bad link; with none of them, all are open */
	uint32_t nr_open;
};

struct joint_problem {
	enum joint_scope scope;
	uint32_t salt;
	struct learned learned;
	VEC(struct group) groups;
	VEC(struct rota) rotas;
	VEC(struct joint_qp) qps; /* those between two hosts follow each other */
	/* A layer is one way for the jobs' phases to meet. The planner takes it for a phase. */
	struct flows flows;
	VEC(uint32_t) owners; /* each flow's QP */
	bool exact;
	bool crowded; /* strangers have held up most QPs, and there are other spines to try */
};

/* joint_turns.c: puts the groups into rotas. */
void joint_find_turns(struct joint_problem *problem);
/* joint_layers.c: lists the flows, without their choices. */
int joint_lay_flows(struct joint_problem *problem, struct error *err);
/* joint_room.c: narrows new jobs' open routes. Gives true if that rules out one of @routes. */
bool joint_leave_room(struct joint_problem *problem, const struct route *routes);
/* joint_room.c: sets @problem->crowded. Gives true if it has narrowed the routes to other spines.
 */
bool joint_shun_strangers(struct joint_problem *problem, const struct route *routes);
/* joint_even.c: evens out the loads of @routes, one a flow, and keeps them within @peak. */
void joint_even_out(const struct joint_problem *problem, struct route *routes, double peak);
/* joint_place.c: sets the places, and the figures that follow from them. */
int joint_place(struct joint *joint, struct joint_problem *problem, struct error *err);
/* joint_sets.c: adds the sets to the places of learned jobs. Takes @link_loads. */
void joint_make_sets(struct joint *joint, const struct joint_problem *problem, double *link_loads);
/* joint_sets.c: sets the places of @job, which is the only one, with their sets and figures. */
int joint_place_alone(struct joint *joint, const struct joint_problem *problem,
		      const struct claim_job *job, struct error *err);
/* joint_sets.c: the place of the QP's ACKs among the paths of @back. */
struct joint_place joint_mirror(struct joint *joint, const struct joint_problem *problem,
				const struct joint_qp *qp, const struct pair_paths *back);

#endif
