// SPDX-License-Identifier: GPL-2.0-only
#include "agent/borrow.h"
#include "agent/job.h"
#include "agent/watch_private.h"
#include "model/liveness.h"

/* QPs come and go between a job's steps. A peer is answered for longer than it will probe. */
#define PROBE_LINGER_NS (30 * NSEC_PER_SEC)
#define ALLOW_LINGER_NS (40 * NSEC_PER_SEC)
/* A flow on a dead path sends nothing until it times out, and needs probes more than ever. */
#define BUSY_LINGER_NS (10 * NSEC_PER_SEC)
/* A peer that has answered no probe for so long has its paths checked by tracing. */
#define UNANSWERED_NS (2 * NSEC_PER_SEC)
#define REVIEW_SLOTS 16
#define REVIEW_MIN_NS (200 * NSEC_PER_MSEC)
#define UNUSED_TICK_NS NSEC_PER_SEC
#define HOST_BITS 128

struct flow_key {
	struct addr peer;
	uint32_t peer_qpn;
};

static struct watch_peer *watch_peer(struct watch *watch, const struct addr *addr)
{
	uint32_t id = intern_add(&watch->peer_ids, addr);

	if (id == watch->peers.n)
		vec_push(&watch->peers)->addr = *addr;
	return &watch->peers.at[id];
}

static bool is_recent(uint64_t then_ns, uint64_t now_ns, uint64_t linger_ns)
{
	return then_ns && now_ns - then_ns < linger_ns;
}

/*
 * The previous hop's address tells the links into a switch apart when it answers from a loopback.
 * A last switch that has several addresses answers from the link's own, and there the previous
 * hop would only split one link into many.
 */
static struct link_key *paths_link_keys(const struct paths *paths)
{
	struct link_key *keys = xcalloc((size_t)paths->n * paths->nr_hops + 1, sizeof(*keys));
	uint32_t last = paths->nr_hops - 1;
	bool last_varies = false;

	for (uint32_t i = 1; paths->nr_hops && i < paths->n; i++)
		last_varies |= !addr_equal(&path_hops(paths, i)[last], &paths->hops[last]);
	for (size_t i = 0; i < (size_t)paths->n * paths->nr_hops; i++) {
		uint32_t hop = i % paths->nr_hops;

		keys[i].to = paths->hops[i];
		if (hop && (hop != last || !last_varies))
			keys[i].from = paths->hops[i - 1];
	}
	return keys;
}

/* Spare ports mean nothing to the prober, which would forget what it has measured. */
static bool paths_are_probed_alike(const struct paths *a, const struct paths *b)
{
	return paths_equal(a, b) &&
	       (!b->n || !memcmp(a->ports, b->ports, b->n * sizeof(*b->ports)));
}

static void peer_sync(struct watch *watch, struct watch_peer *peer, const struct trace *trace)
{
	bool probed = peer->wanted && trace && device_has_choice(watch->device, &trace->paths);
	const struct paths *paths = probed ? &trace->paths : &(struct paths){};
	bool alike = paths_are_probed_alike(&peer->paths, paths);
	struct link_key *keys;

	if (paths_identical(&peer->paths, paths))
		return;
	if (!peer->paths.n)
		peer->answered_ns = watch_now();
	watch->nr_probed += !!paths->n - !!peer->paths.n;
	paths_free(&peer->paths);
	peer->paths = (struct paths){};
	if (paths->n)
		paths_copy(&peer->paths, paths);
	if (alike)
		return;
	keys = paths_link_keys(paths);
	prober_peer_set(watch->prober, &peer->addr, paths, keys);
	free(keys);
}

static void watch_hasten(struct watch *watch)
{
	/* While probes flow, an early tick would overspend. */
	watch->review_due_ns = MIN(watch->review_due_ns, watch_now() + REVIEW_MIN_NS / 4);
	if (!watch->nr_probed)
		loop_hasten(watch->timer, REVIEW_MIN_NS / 4 / NSEC_PER_USEC);
}

void watch_trace(struct watch *watch, const struct trace *trace)
{
	struct watch_peer *peer = watch_peer(watch, &trace->peer);

	if (!peer->paths.n)
		watch_hasten(watch);
	peer_sync(watch, peer, trace);
}

void watch_qp(struct watch *watch, const struct qp_info *qp)
{
	struct watch_peer *peer = watch_peer(watch, &qp->peer);

	peer->qp_ns = watch_now();
	peer->traffic_class = qp->traffic_class;
	if (!peer->wanted)
		watch_hasten(watch);
}

static void flow_account(struct watch *watch, const struct qp_info *qp, struct watch_flow *flow,
			 uint64_t now_ns)
{
	struct watch_peer *peer = watch_peer(watch, &qp->peer);
	const struct watch_flow old = *flow;
	int path;

	*flow = (struct watch_flow){ qp->packets, qp->naks, qp->sprayed ? 0 : qp->port, false };
	flow->settled = flow->port && flow->port == old.port;
	peer->qp_ns = now_ns;
	peer->seen_sending |= flow->packets != old.packets;
	/* An actuator that sees no packets cannot tell which QPs are idle. */
	if (flow->packets != old.packets || !qp->movable)
		peer->sent_ns = now_ns;
	/* Data's class counts for more than that of a QP which is idle, or only acknowledges. */
	if (flow->packets != old.packets || !peer->sent_ns)
		peer->traffic_class = qp->traffic_class;
	if (!flow->settled || !old.settled || flow->packets < old.packets || flow->naks < old.naks)
		return;
	path = paths_find_port(&peer->paths, flow->port);
	if (path >= 0)
		health_traffic(prober_health(watch->prober), &qp->peer, path,
			       flow->packets - old.packets, flow->naks - old.naks);
}

static void flows_free(struct watch_flows *flows)
{
	intern_free(&flows->ids);
	vec_free(&flows->list);
}

static void review_qps(struct watch *watch, uint64_t now_ns)
{
	struct watch_flows flows = { .ids = INTERN_INIT(struct flow_key) };
	const struct qp_list *qps = ration_qps(&watch->device->ration, watch->device->act);

	vec_for_each(qp, qps) {
		const struct flow_key key = { qp->peer, qp->peer_qpn };
		uint32_t old = intern_find(&watch->flows.ids, &key);
		struct watch_flow *flow;

		if (intern_add(&flows.ids, &key) != flows.list.n)
			continue;
		flow = vec_push(&flows.list);
		if (old != INTERN_NONE)
			*flow = watch->flows.list.at[old];
		flow_account(watch, qp, flow, now_ns);
	}
	flows_free(&watch->flows);
	watch->flows = flows;
}

static void review_jobs(struct watch *watch)
{
	vec_for_each(peer, &watch->peers)
		peer->in_job = false;
	vec_for_each(job, &watch->device->agent->jobs)
		vec_for_each(member, &(*job)->members)
			watch_peer(watch, &member->addr)->in_job = true;
}

static void review_pins(struct watch *watch)
{
	vec_for_each(peer, &watch->peers)
		peer->pinned = false;
	vec_for_each(pin, &watch->device->pins) {
		watch_peer(watch, &pin->peer)->pinned = true;
		tracer_keep(watch->device->tracer, &pin->peer, pin->port);
	}
}

static void review_liveness(struct watch *watch, struct watch_peer *peer, uint64_t now_ns)
{
	struct health *health = prober_health(watch->prober);
	bool traceable = liveness_is_possible(&peer->paths);

	health_peer_traceable(health, &peer->addr, traceable);
	if (prober_peer_answers(watch->prober, &peer->addr))
		peer->answered_ns = now_ns;
	else if (traceable && now_ns > peer->answered_ns + UNANSWERED_NS)
		tracer_check_paths(watch->device->tracer, &peer->addr, health);
}

/*
 * A job traces the hosts that it sends to. A QP's peer is traced on the QP's account, but libraries
 * open QPs to all of a job's other hosts too, and seldom use them.
 */
static void review_peer(struct watch *watch, struct watch_peer *peer, uint64_t now_ns)
{
	struct device *device = watch->device;
	bool enabled = watch->tunables[WATCH_ENABLED];
	bool in_use = peer->pinned || is_recent(peer->qp_ns, now_ns, PROBE_LINGER_NS);
	const struct trace *trace;
	struct error ignored;

	if (enabled && in_use && !addr_equal(device_addr(device, &peer->addr), &peer->addr)) {
		if (peer->in_job && !peer->seen_sending && !peer->pinned)
			tracer_want_some_day(device->tracer, &peer->addr);
		else
			tracer_want(device->tracer, &peer->addr, false, &ignored);
		if (peer->seen_sending)
			tracer_urge(device->tracer, &peer->addr);
	}
	trace = borrow_trace(device->borrow, &peer->addr);
	peer->wanted = enabled && (in_use || peer->in_job);
	peer_sync(watch, peer, trace);
	review_liveness(watch, peer, now_ns);
	prober_peer_use(watch->prober, &peer->addr,
			is_recent(peer->sent_ns, now_ns, BUSY_LINGER_NS), peer->traffic_class);
}

static void review_allowed(struct watch *watch, uint64_t now_ns)
{
	const struct agent_config *config = &watch->device->agent->config;
	VEC(struct allowance) list = {};

	for (size_t i = 0; i < config->nr_allowed; i++)
		*vec_push(&list) = config->allowed[i];
	vec_for_each(peer, &watch->peers) {
		bool busy = is_recent(peer->sent_ns, now_ns, BUSY_LINGER_NS);

		if (peer->in_job || is_recent(peer->qp_ns, now_ns, ALLOW_LINGER_NS))
			*vec_push(&list) =
				allowance_make(&peer->addr, HOST_BITS, busy ? PROBE_F_SENDING : 0);
	}
	watch->nr_not_allowed = reflector_allow(watch->reflector, list.at, list.n);
	vec_free(&list);
}

static void watch_review(struct watch *watch, uint64_t now_ns)
{
	uint64_t wait_ns =
		MAX(REVIEW_SLOTS * pace_slot_ns(prober_pace(watch->prober)), REVIEW_MIN_NS);

	review_qps(watch, now_ns);
	review_jobs(watch);
	review_pins(watch);
	vec_for_each(peer, &watch->peers)
		review_peer(watch, peer, now_ns);
	if (watch->reflector)
		review_allowed(watch, now_ns);
	watch_log_links(watch);
	watch->review_due_ns = now_ns + wait_ns;
}

static int watch_tick(sd_event_source *timer, uint64_t usec, void *context)
{
	struct watch *watch = context;
	uint64_t now_ns = watch_now(), wait_ns, generation = watch->generation;

	if (now_ns >= watch->review_due_ns &&
	    ration_begin(&watch->device->ration, RATION_REVIEW, !watch->review_due_ns)) {
		watch_review(watch, now_ns);
		ration_end(&watch->device->ration);
	}
	wait_ns = prober_run(watch->prober, now_ns);
	if (watch->reflector)
		reflector_pace(watch->reflector, pace_slot_ns(prober_pace(watch->prober)), now_ns);
	loop_arm(timer, (watch->nr_probed ? wait_ns : UNUSED_TICK_NS) / NSEC_PER_USEC);
	watch->generation = health_generation(watch_health(watch));
	if (watch->ticked)
		watch->ticked(watch->device, watch->generation != generation);
	return 0;
}

struct watch *watch_open(struct device *device, watch_ticked_t *ticked)
{
	struct watch *watch = xcalloc(1, sizeof(*watch));
	struct prober_config config;

	watch->device = device;
	watch->ticked = ticked;
	watch->peer_ids = INTERN_INIT(struct addr);
	watch->flows.ids = INTERN_INIT(struct flow_key);
	watch_tunables_reset(watch);
	config = watch_prober_config(watch);
	watch->prober = prober_create(&device->nic, &device->agent->config.key, &config);
	if (prober_start(watch->prober, &watch->why_no_prober))
		agent_log("%s: %s", device->nic.name, watch->why_no_prober.text);
	watch->reflector =
		reflector_open(&device->nic, &device->agent->config.key, &watch->why_no_reflector);
	watch_log_reflector(watch);
	watch->timer = loop_timer(device->agent->loop, watch_tick, watch);
	loop_arm(watch->timer, 0);
	return watch;
}

void watch_close(struct watch *watch)
{
	if (!watch)
		return;
	sd_event_source_disable_unref(watch->timer);
	if (watch->reflector)
		reflector_close(watch->reflector);
	tracer_stop_checks(watch->device->tracer);
	prober_destroy(watch->prober);
	vec_for_each(peer, &watch->peers)
		paths_free(&peer->paths);
	vec_free(&watch->peers);
	vec_free(&watch->logged);
	intern_free(&watch->peer_ids);
	flows_free(&watch->flows);
	free(watch);
}

const struct health *watch_health(const struct watch *watch)
{
	return prober_health(watch->prober);
}

const struct probe_pace *watch_pace(const struct watch *watch)
{
	return prober_pace(watch->prober);
}

uint8_t watch_peer_flags(const struct watch *watch, const struct addr *peer)
{
	return prober_peer_flags(watch->prober, peer);
}

void watch_offer(struct watch *watch, uint8_t flags)
{
	if (watch->reflector)
		reflector_offer(watch->reflector, flags);
}
