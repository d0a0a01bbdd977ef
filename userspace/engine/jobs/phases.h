/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_JOBS_PHASES_H
#define ROCEMP_ENGINE_JOBS_PHASES_H

/* Learns a device's collective and its rhythm from the traffic, and tells the cluster. */

#include "engine/state/device.h"
#include "model/collective.h"
#include "model/meter.h"

struct phases {
	struct device *device;
	bool enabled;
	sd_event_source *timer;
	bool counted; /* the actuator counts packets, so no PSN is read */
	struct psn_reader *psns;
	struct error trouble; /* empty, or why nothing can be measured */
	struct meter meter;
	uint64_t listed_us, review_due_us;

	/* As of the last review. */
	struct rhythm rhythm;
	/* The last that repeated or held steady, kept for export after its job has ended. */
	struct collective learned;
	uint64_t learned_us;
	bool withdrawn; /* the cluster knows that there is none now */
};

/* The device's actuator must be open. */
struct phases *phases_open(struct device *device);
void phases_close(struct phases *phases);
void phases_qp_seen(struct phases *phases, const struct qp_info *qp);

void phases_tunables(const struct phases *phases, json_t *out);
/* Gives 1 if the name is not one of its own. */
int phases_tune(struct phases *phases, const char *name, const char *text, struct error *err);

/* What each QP moved in the last iteration, or else lately. Free @tallies, even after a failure. */
int phases_recent(const struct phases *phases, struct tallies *tallies, struct error *err);
/* Fills in the counts of a QP whose actuator gives none. Gives whether the QP is in use. */
bool phases_measure(const struct phases *phases, struct qp_info *qp);

/* Whether a burst is under way, as far as @rhythm can tell. */
bool phases_in_burst(const struct phases *phases, const struct rhythm *rhythm);

#endif
