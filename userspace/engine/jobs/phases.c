// SPDX-License-Identifier: GPL-2.0-only
#include "engine/jobs/phases.h"

#include "engine/jobs/learned.h"
#include "engine/jobs/usage.h"
#include "linux/loop.h"
#include "base/number.h"
#include "linux/psn.h"

#define TUNABLE "learn_enabled"
/* A poll is followed by a pause so many times as long, which bounds the firmware's load. */
#define PAUSE_FACTOR 20
#define REVIEW_GAP_US USEC_PER_SEC
/* The module's announcements can be lost. */
#define LIST_GAP_US (30 * USEC_PER_SEC)
/* One odd iteration, such as a checkpoint, must not undo the plan. */
#define GRACE_US (60 * USEC_PER_SEC)
/* A QP that has waited longer for an ACK is stuck, or gone. */
#define IN_FLIGHT_NS (2 * NSEC_PER_SEC)
#define MIN_PATH_MTU 256
#define MAX_PATH_MTU 4096
#define MAX_HEADERS 96

static struct qp_name name_of(const struct qp_info *qp)
{
	return (struct qp_name){ qp->peer, qp->peer_qpn };
}

static uint32_t nic_path_mtu(const struct nic *nic)
{
	uint32_t mtu = MAX_PATH_MTU;

	while (mtu > MIN_PATH_MTU && mtu + MAX_HEADERS > nic->mtu)
		mtu /= 2;
	return mtu;
}

static const struct qp_list *phases_list(struct phases *phases)
{
	struct ration *ration = &phases->device->ration;
	const struct qp_list *qps = ration_qps(ration, phases->device->act);

	phases->trouble = ration->failure;
	return qps;
}

/* The counts are as old as the round. */
static void phases_count(struct phases *phases)
{
	const struct qp_list *qps = phases_list(phases);
	VEC(struct tally) totals = {};
	bool in_flight = false;

	if (*phases->trouble.text)
		return;
	vec_for_each(qp, qps) {
		*vec_push(&totals) = (struct tally){ name_of(qp), qp->packets, qp->received,
						     .bytes = qp->bytes };
		in_flight |= qp->waiting_ns && qp->waiting_ns < IN_FLIGHT_NS;
	}
	meter_count(&phases->meter, phases->device->ration.listed_us, totals.at, totals.n,
		    in_flight);
	vec_free(&totals);
}

static void phases_relist(struct phases *phases, uint64_t now_us)
{
	const struct qp_list *qps = phases_list(phases);

	phases->listed_us = now_us;
	vec_for_each(qp, qps) {
		struct qp_name name = name_of(qp);

		meter_add(&phases->meter, &name, qp->qpn, false, now_us);
	}
}

/* The reader lives only while there are QPs: an RDMA device that comes back has another index. */
static void phases_query(struct phases *phases, uint64_t now_us)
{
	const struct nic *nic = &phases->device->nic;

	if (!phases->listed_us || now_us - phases->listed_us > LIST_GAP_US)
		phases_relist(phases, now_us);
	if (phases->meter.qps.n && !phases->psns) {
		phases->psns = psn_open(nic, &phases->trouble);
		if (!phases->psns)
			return;
	}
	meter_poll(&phases->meter, now_us, nic_path_mtu(nic), psn_read, phases->psns);
	if (!phases->meter.qps.n) {
		psn_close(phases->psns);
		phases->psns = NULL;
	}
}

static void phases_hand_over(struct phases *phases)
{
	VEC(struct busy_qp) qps = {};

	vec_for_each(flow, &phases->learned.flows)
		*vec_push(&qps) = (struct busy_qp){ flow->peer, flow->bytes, 1ULL << flow->step };
	cluster_learn_flows(phases->device, qps.at, qps.n);
	vec_free(&qps);
}

static void phases_withdraw(struct phases *phases)
{
	phases->withdrawn = true;
	cluster_learn_flows(phases->device, NULL, 0);
	cluster_learn_rhythm(phases->device, &(struct claim_rhythm){});
}

static void phases_review(struct phases *phases, uint64_t now_us)
{
	struct rhythm *rhythm = &phases->rhythm;
	struct claim_rhythm beat = {};

	phases->review_due_us = now_us + REVIEW_GAP_US;
	usage_check_jobs(phases->device, &phases->meter);
	rhythm_find(rhythm, &phases->meter.activity);
	if (rhythm->state < RHYTHM_STEADY) {
		if (!phases->withdrawn && now_us - phases->learned_us > GRACE_US)
			phases_withdraw(phases);
		return;
	}
	vec_free(&phases->learned.flows);
	collective_find(&phases->learned, &phases->meter.activity, rhythm);
	phases->learned_us = now_us;
	phases->withdrawn = false;
	phases_hand_over(phases);
	if (rhythm->period_us)
		beat = (struct claim_rhythm){ rhythm->period_us, rhythm->start_us,
					      rhythm->busy_us };
	cluster_learn_rhythm(phases->device, &beat);
}

int phases_recent(const struct phases *phases, struct tallies *tallies, struct error *err)
{
	struct rhythm rhythm;

	*tallies = TALLIES_INIT;
	if (!phases->enabled)
		return error_set(err, "%s: traffic is not measured; see 'rocemp set " TUNABLE " 1'",
				 phases->device->nic.name);
	if (*phases->trouble.text)
		return error_set(err, "%s", phases->trouble.text);
	rhythm_find(&rhythm, &phases->meter.activity);
	if (rhythm.state != RHYTHM_IDLE)
		*tallies = activity_tallies(&phases->meter.activity, rhythm.first, rhythm.end);
	return 0;
}

bool phases_measure(const struct phases *phases, struct qp_info *qp)
{
	const struct qp_name name = name_of(qp);
	const struct meter_qp *metered = meter_find(&phases->meter, &name);

	if (metered && !phases->counted && !qp->packets) {
		qp->packets = metered->total.sent;
		qp->bytes = metered->total.bytes;
	}
	return metered && meter_is_busy(metered, loop_now());
}

bool phases_in_burst(const struct phases *phases, const struct rhythm *rhythm)
{
	const struct activity *activity = &phases->meter.activity;

	return activity->spans.n && activity_silence(activity) < rhythm->quiet_us;
}

static int phases_due(sd_event_source *source, uint64_t usec, void *context)
{
	struct phases *phases = context;
	uint64_t now_us = loop_now(), cost_us;

	if (!phases->enabled)
		return 0;
	if (!ration_begin(&phases->device->ration, RATION_PHASES, false)) {
		loop_arm(source,
			 MAX(ration_wait_us(&phases->device->ration), METER_MIN_INTERVAL_US));
		return 0;
	}
	if (phases->counted)
		phases_count(phases);
	else
		phases_query(phases, now_us);
	cost_us = loop_now() - now_us;
	usage_count(phases->device, &phases->meter);
	if (now_us >= phases->review_due_us)
		phases_review(phases, now_us);
	cluster_set_busy(phases->device, phases->rhythm.state == RHYTHM_REPEATING &&
						 phases_in_burst(phases, &phases->rhythm));
	ration_end(&phases->device->ration);
	loop_arm(source, MAX(meter_delay(&phases->meter), PAUSE_FACTOR * cost_us));
	return 0;
}

void phases_qp_seen(struct phases *phases, const struct qp_info *qp)
{
	struct qp_name name = name_of(qp);

	if (!phases->enabled)
		return;
	if (!phases->counted)
		meter_add(&phases->meter, &name, qp->qpn, true, loop_now());
	if (!phases->meter.nr_busy)
		loop_hasten(phases->timer, METER_MIN_INTERVAL_US);
}

struct phases *phases_open(struct device *device)
{
	struct phases *phases = xcalloc(1, sizeof(*phases));

	phases->device = device;
	phases->enabled = true;
	phases->counted = device->act->ops == &packet_actuator;
	/* Flows that an earlier agent learned get their grace. */
	phases->learned_us = loop_now();
	meter_init(&phases->meter);
	phases->timer = loop_timer(device->agent->loop, phases_due, phases);
	loop_arm(phases->timer, 0);
	return phases;
}

void phases_close(struct phases *phases)
{
	if (!phases)
		return;
	sd_event_source_disable_unref(phases->timer);
	psn_close(phases->psns);
	meter_free(&phases->meter);
	vec_free(&phases->learned.flows);
	free(phases);
}

void phases_tunables(const struct phases *phases, json_t *out)
{
	json_object_set_new(out, TUNABLE, json_integer(phases->enabled));
}

int phases_tune(struct phases *phases, const char *name, const char *text, struct error *err)
{
	uint64_t value;

	if (strcmp(name, TUNABLE) != 0)
		return 1;
	if (number_parse(&value, text, 0, 1, name, err))
		return -1;
	phases->enabled = value;
	if (phases->enabled) {
		loop_hasten(phases->timer, 0);
		return 0;
	}
	meter_free(&phases->meter);
	meter_init(&phases->meter);
	phases->listed_us = phases->review_due_us = 0;
	phases_withdraw(phases);
	cluster_set_busy(phases->device, false);
	return 0;
}
