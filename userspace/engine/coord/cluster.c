// SPDX-License-Identifier: GPL-2.0-only
#include <time.h>

#include "engine/coord/cluster_private.h"
#include "formats/cluster_record.h"
#include "engine/jobs/store.h"
#include "base/intern.h"
#include "linux/loop.h"

/* Each gap grows by so many times what a turn takes, which bounds the share of a core. */
#define TURN_GAP USEC_PER_SEC
#define TURN_FACTOR 200
#define WAKE_GAP (20 * USEC_PER_MSEC)
#define WAKE_FACTOR 4
/* With a job that is traced again; and with a leader, beyond the life of a dead one's lease. */
#define PATIENCE (10 * USEC_PER_SEC)
/* A rhythm is told again once it is out by one part of its period in this many. */
#define DRIFT_PARTS 10
#define RETELL_GAP (5 * USEC_PER_SEC)

struct slot_key {
	struct addr local, peer;
	uint32_t ordinal;
};

void cluster_wake(struct agent *agent)
{
	if (agent->cluster)
		loop_hasten(agent->cluster->timer,
			    WAKE_GAP + WAKE_FACTOR * agent->cluster->turn_time);
}

/* The n-th slot to a peer gets the same key in any list. Gives the key. */
static struct slot_key slot_number(struct intern *keys, const struct slot *slot)
{
	struct slot_key key = { *device_addr(slot->device, &slot->peer), .peer = slot->peer };

	for (uint32_t n = keys->n; intern_add(keys, &key) < n;)
		key.ordinal++;
	return key;
}

void cluster_keep_ports(struct job *job, struct slots *slots)
{
	struct intern olds = INTERN_INIT(struct slot_key), news = INTERN_INIT(struct slot_key);

	if (!job->agent->cluster)
		return;
	vec_for_each(old, &job->slots)
		slot_number(&olds, old);
	vec_for_each(slot, slots) {
		const struct trace *trace = tracer_find(slot->device->tracer, &slot->peer);
		struct slot_key key = slot_number(&news, slot);
		uint32_t i = intern_find(&olds, &key);
		const struct slot *old = i == INTERN_NONE ? NULL : &job->slots.at[i];

		if (old && old->joint && trace &&
		    paths_find_port(&trace->paths, old->place.port) >= 0) {
			slot->joint = true;
			slot->place.port = old->place.port;
			slot->place.extras.n = 0;
			slot->place.load = old->place.load;
			slot->job_load = old->job_load;
		} else if (job->learned) {
			slot->place.port = 0;
		}
	}
	intern_free(&olds);
	intern_free(&news);
	job->joint.deadline =
		job->joint.deadline ?:
			loop_now() + job->agent->config.cluster.ttl * USEC_PER_SEC + PATIENCE;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
	return MAX(a, b) - MIN(a, b);
}

static bool rhythm_has_drifted(const struct claim_rhythm *now, const struct claim_rhythm *told)
{
	uint64_t slack = told->period_us / DRIFT_PARTS, offset;

	if (!now->period_us || !told->period_us)
		return now->period_us != told->period_us;
	offset = distance(now->start_us, told->start_us) % told->period_us;
	return distance(now->period_us, told->period_us) > slack ||
	       distance(now->busy_us, told->busy_us) > slack ||
	       MIN(offset, told->period_us - offset) > slack;
}

/* Gives true if the claim must be written for its rhythm's sake. */
static bool post_add_rhythm(struct post *post, const struct seat *seat, struct claim *claim)
{
	uint64_t now = loop_now();
	struct timespec wall;

	clock_gettime(CLOCK_REALTIME, &wall);
	claim->rhythm = post->rhythm;
	if (claim->rhythm.period_us)
		claim->rhythm.start_us += wall.tv_sec * USEC_PER_SEC + wall.tv_nsec / 1000 - now;
	if (!json_is_true(json_object_get(seat->plan, "timekeeper")) ||
	    now < post->told_at + RETELL_GAP || !rhythm_has_drifted(&post->rhythm, &post->told))
		return false;
	post->told = post->rhythm;
	post->told_at = now;
	return true;
}

/* The port that the plan gives to a QP. */
static uint16_t qp_port(const struct claim_qp *qp, const struct slot *slot,
			const struct joint_place *place)
{
	const struct paths *paths = &tracer_find(slot->device->tracer, &slot->peer)->paths;

	if (place->path == CLAIM_NO_PATH || qp->state == CLAIM_FIXED || !paths_offer_choice(paths))
		return slot->place.port;
	return paths->ports[place->path][PORT_ROCE];
}

static bool post_must_wait(struct post *post, const struct claim *claim,
			   const struct origins *origins, const struct joint_place *places)
{
	bool moves = false;

	for (size_t q = 0; q < claim->qps.n; q++)
		moves |= claim->qps.at[q].state == CLAIM_LIVE &&
			 qp_port(&claim->qps.at[q], origins->at[q].slot, &places[q]) !=
				 origins->at[q].slot->place.port;
	post->waiting_since = moves && post->busy ? post->waiting_since ?: loop_now() : 0;
	if (post->waiting_since &&
	    loop_now() - post->waiting_since > MAX(post->rhythm.period_us, TURN_GAP))
		post->waiting_since = 0;
	return post->waiting_since;
}

static void origin_follow(const struct origin *origin, const struct claim_qp *qp,
			  const struct joint_place *place)
{
	struct job_joint *joint = &origin->job->joint;
	struct slot *slot = origin->slot;
	uint16_t port = qp_port(qp, slot, place);

	slot->unplaced = place->path == CLAIM_NO_PATH;
	if (slot->unplaced)
		return;
	joint->unapplied |= port != slot->place.port || !slot->joint;
	joint->nr_moves +=
		port != slot->place.port && qp->state == CLAIM_LIVE && qp->path != place->path;
	slot->joint = true;
	slot->place.port = port;
	/* What its own job leaves idle, another may use. */
	slot->place.extras.n = 0;
	slot->place.load = place->load;
	slot->job_load = place->job_load;
}

static void job_follow_mirrors(struct job *job, const struct device *device, json_t *plan)
{
	uint32_t n = 0;

	vec_for_each(slot, &job->slots) {
		const struct trace *trace = tracer_find(slot->device->tracer, &slot->peer);
		uint32_t path;
		uint16_t port;

		n = slot > job->slots.at && !slot_compare(slot, slot - 1) ? n + 1 : 0;
		if (slot->device != device || !slot->place.acks || !trace)
			continue;
		path = record_unpack_mirror(plan, &slot->peer, n, &trace->paths);
		if (path == CLAIM_NO_PATH)
			continue;
		port = trace->paths.ports[path][PORT_ROCE];
		job->joint.unapplied |= port != slot->place.port || !slot->joint;
		slot->joint = true;
		slot->place.port = port;
		slot->place.extras.n = 0;
	}
}

/* Gives true if the NIC's slots are as its last plan has them. */
static bool post_turn(struct post *post, struct seat *seat, struct device *device)
{
	struct joint_place *places;
	struct origins origins;
	struct claim claim;
	bool follows;

	if (cluster_draft(&claim, &origins, device, &post->addr))
		return false;
	seat_claim(seat, &claim, post_add_rhythm(post, seat, &claim));
	places = record_unpack_plan(seat->plan, &seat->claim);
	follows = places && !post_must_wait(post, &seat->claim, &origins, places);
	for (size_t q = 0; follows && q < seat->claim.qps.n; q++)
		origin_follow(&origins.at[q], &seat->claim.qps.at[q], &places[q]);
	for (size_t i = 0; follows && device && i < device->agent->jobs.n; i++)
		job_follow_mirrors(device->agent->jobs.at[i], device, seat->plan);
	vec_free(&origins);
	free(places);
	return follows;
}

/* If an actuator refuses, the next turn tries again. */
static bool job_follow(struct job *job)
{
	struct job_joint *joint = &job->joint;
	struct error ignored;

	if (!joint->unapplied)
		return true;
	if (agent_apply(job->agent, &ignored))
		return false;
	if (joint->nr_moves != joint->nr_logged)
		agent_log("job %s: the cluster's plan moves %u QPs here", job->name,
			  joint->nr_moves - joint->nr_logged);
	joint->nr_logged = joint->nr_moves;
	joint->unapplied = false;
	store_update_job(job);
	return true;
}

/* A job that was replaced or taken over must not drop out of the claim while it is traced again. */
static bool agent_is_relearning(const struct agent *agent)
{
	vec_for_each(job, &agent->jobs)
		if (!(*job)->planned && (*job)->slots.n && !*(*job)->failure.text)
			return true;
	return false;
}

static void cluster_turn(struct cluster *cluster, struct agent *agent)
{
	bool follows = true;

	vec_for_each(post, &cluster->posts)
		follows &= post_turn(post, session_seat(cluster->session, post - cluster->posts.at),
				     agent_device(agent, &post->addr));
	vec_for_each(job, &agent->jobs)
		if (job_follow(*job) && follows && job_is_claimed(*job))
			(*job)->joint.placed |= session_settled(cluster->session);
}

static void cluster_planned(void *context)
{
	cluster_wake(context);
}

static bool cluster_has_post(const struct cluster *cluster, const struct addr *addr)
{
	vec_for_each(post, &cluster->posts)
		if (addr_equal(&post->addr, addr))
			return true;
	return false;
}

/* A session is for a fixed set of addresses, so a new address takes a new one. */
static int cluster_follow_addrs(struct cluster *cluster, struct agent *agent, struct error *err)
{
	struct addr addrs[2 * AGENT_MAX_DEVICES];
	struct session *session;
	bool known = true;
	size_t n = 0;

	vec_for_each(device, &agent->devices) {
		addrs[n] = (*device)->nic.addr4;
		n += !addr_is_none(&addrs[n]);
		addrs[n] = (*device)->nic.addr6;
		n += !addr_is_none(&addrs[n]);
	}
	for (size_t i = 0; i < n; i++)
		known &= cluster_has_post(cluster, &addrs[i]);
	if (known)
		return 0;
	session = session_open(&agent->config.cluster, agent->loop, addrs, n, cluster_planned,
			       agent, err);
	if (!session)
		return -1;
	session_close(cluster->session);
	cluster->session = session;
	cluster->posts.n = 0;
	for (size_t i = 0; i < n; i++)
		*vec_push(&cluster->posts) = (struct post){ .addr = addrs[i] };
	return 0;
}

static int cluster_due(sd_event_source *source, uint64_t usec, void *context)
{
	struct agent *agent = context;
	struct cluster *cluster = agent->cluster;
	uint64_t start = loop_now();
	struct error err;

	if (cluster_follow_addrs(cluster, agent, &err))
		agent_log("cluster: %s", err.text);
	cluster->paused_at = agent_is_relearning(agent) ? cluster->paused_at ?: start : 0;
	if (start - cluster->paused_at > PATIENCE || !cluster->paused_at)
		cluster_turn(cluster, agent);
	cluster->turn_time = loop_now() - start;
	loop_arm(source, TURN_GAP + TURN_FACTOR * cluster->turn_time);
	return 0;
}

const char *cluster_trouble(const struct agent *agent)
{
	return agent->cluster ? session_trouble(agent->cluster->session) : NULL;
}

const char *cluster_why_apart(const struct job *job)
{
	if (!job->agent->cluster || !job_is_claimed(job) || job->joint.placed)
		return NULL;
	return session_trouble(job->agent->cluster->session) ?: "the leader has not answered yet";
}

bool cluster_is_awaited(const struct job *job)
{
	return cluster_why_apart(job) && !session_trouble(job->agent->cluster->session) &&
	       loop_now() < job->joint.deadline;
}

json_t *cluster_report(const struct agent *agent, struct error *err)
{
	bool waiting = false;
	json_t *report;

	if (!agent->cluster) {
		error_set(err, "the agent is in no cluster; start it with --etcd");
		return NULL;
	}
	vec_for_each(post, &agent->cluster->posts)
		waiting |= post->waiting_since != 0;
	report = session_report(agent->cluster->session);
	json_object_set_new(report, "awaits_quiet", json_boolean(waiting));
	return report;
}

int cluster_open(struct agent *agent, struct error *err)
{
	if (!agent->config.cluster.etcd.endpoints)
		return 0;
	agent->cluster = xcalloc(1, sizeof(*agent->cluster));
	agent->cluster->timer = loop_timer(agent->loop, cluster_due, agent);
	loop_arm(agent->cluster->timer, 0);
	return cluster_follow_addrs(agent->cluster, agent, err);
}

void cluster_close(struct agent *agent)
{
	if (!agent->cluster)
		return;
	session_close(agent->cluster->session);
	sd_event_source_disable_unref(agent->cluster->timer);
	vec_free(&agent->cluster->posts);
	free(agent->cluster);
	agent->cluster = NULL;
}
