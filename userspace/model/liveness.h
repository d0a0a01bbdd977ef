/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_LIVENESS_H
#define ROCEMP_MODEL_LIVENESS_H

#include "model/health.h"
#include "model/search.h"

#define LIVENESS_TICK_MS 120
#define LIVENESS_MAX_PROBES 2
#define LIVENESS_SWEEP 8

/* One visit to the paths of a peer that answers no end-to-end probe. */
struct liveness {
	struct health *health; /* the caller sets this; it takes the findings */
	struct addr peer;
	const struct paths *paths;
	uint32_t path; /* under test */
	uint32_t tick, round; /* round 0 is the survey, and the others are the trial */
	uint32_t nth_port; /* it varies, as the port may decide the way that a reply returns */
	bool top_heard, last_heard;

	uint32_t sweep; /* the first path whose top switch the survey asks */
	uint32_t swept; /* a bit for each of those that has answered */

	uint64_t suspected_ns;
	bool tops_answer; /* all of them, so none is losing the last switch's replies */
	uint32_t control, controls_top, controls_last; /* a path, and the replies from it */
	bool control_heard;
};

bool liveness_is_possible(const struct paths *paths);
/* Tests @path first. @paths must last as long as the visit. @nr_visits came before this one. */
void liveness_begin(struct liveness *liveness, const struct addr *peer, const struct paths *paths,
		    uint32_t path, uint32_t nr_visits);
/* Skips the survey, and puts that path on trial. Gives false if there is nothing to try. */
bool liveness_suspect(struct liveness *liveness, uint32_t path, uint64_t now_ns);
/* Call it every LIVENESS_TICK_MS. Gives the number of @probes to send, or -1 at the end. */
int liveness_tick(struct liveness *liveness, struct search_probe probes[LIVENESS_MAX_PROBES],
		  uint64_t now_ns);
/* Gives false if @hop is not the switch that was traced there. */
bool liveness_answer(struct liveness *liveness, const struct search_probe *probe,
		     const struct addr *hop, uint64_t now_ns);

#endif
