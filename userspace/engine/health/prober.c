// SPDX-License-Identifier: GPL-2.0-only
/*
 * Time is cut into slots, each worth one small probe. A round has a slot for every urgent path,
 * then a few for the others in turn. Large probes go in trains, which the small ones earn: a peer
 * that thins out the small probes of many senders thereby limits their large ones too. Gauges
 * measure capacity. They get the slots that stay empty, and if those are too few, every other
 * train.
 */
#include "engine/health/prober.h"

#include "bpf/reflect_abi.h"
#include "base/intern.h"
#include "base/util.h"
#include "model/roce.h"
#include "engine/health/speed_gauge.h"
#include "linux/probe_socket.h"

_Static_assert(PROBE_PORT == ROCEMP_PORT, "echo ports are traced towards ROCEMP_PORT");

#define TICK_SLOTS 4
#define ROUND_MIN_SLOTS 8
#define IDLE_MIN_ROUNDS 8
#define PATIENCE_SLOTS 16
/* A survey costs about a hundredth of this, which bounds its share of a CPU. */
#define SURVEY_NS_PER_PATH 100000
/* Probes on each path of a new peer, before it is taken to have no agent. */
#define GREETINGS 2
#define DOUBT_UNANSWERED 3
/* Preamble, header, frame check and gap. */
#define ETHERNET_OVERHEAD 38
#define MAX_BATCHES 16
/* Only trains measure the rate, so one comes now and then all the same. */
#define MAX_LONE 64
/* How long a gauge may take, besides the queue that it is known to meet. */
#define GAUGE_PATIENCE 2

struct peer {
	struct probe_log log;
	VEC(uint16_t) ports; /* for each path; 0 if it cannot be probed */
	struct passes passes;
	uint64_t sent;
	bool busy;
	uint8_t traffic_class;
};

struct target {
	struct peer *peer;
	uint32_t path;
};

/* The last three probes of the latest train: small, large, small. */
struct train {
	struct peer *peer;
	uint32_t large_seq;
	unsigned int heard; /* a bit for each end */
	uint64_t left_ns[2], arrived_ns[2];
	uint64_t smalls; /* sent since, to peers that answer */
};

struct prober {
	struct nic nic;
	struct key key;
	struct probe_socket sockets[2]; /* IPv4, IPv6 */
	bool stamps_work;
	struct health *health;
	struct health_config health_config;
	struct probe_pace pace;
	struct intern peer_ids;
	VEC(struct peer *) peers; /* NULL if forgotten */
	VEC(struct target) urgent, idle;
	size_t slot, busy_slots, next_idle;
	uint64_t survey_due_ns, update_due_ns, seed;
	struct train train;
	struct gauge gauge;
	struct target gauged, to_gauge; /* under way, and next; their peers are NULL if none is */
	enum gauge_need gauge_need; /* of the next */
	uint32_t nr_gauge_candidates; /* that have that need */
	uint64_t gauge_due_ns;
	bool any_busy; /* of the peers, at the last survey */
	uint32_t nr_lone; /* large probes sent singly since the last train */
	uint64_t counters[NR_PROBE_COUNTERS];
};

static struct peer *peer_find(const struct prober *prober, const struct addr *addr)
{
	uint32_t id = intern_find(&prober->peer_ids, addr);

	return id == INTERN_NONE ? NULL : prober->peers.at[id];
}

static void peer_free(struct peer **peer)
{
	if (*peer)
		vec_free(&(*peer)->ports);
	free(*peer);
	*peer = NULL;
}

static void prober_rescale(struct prober *prober)
{
	prober->health_config.packet_ns = pace_packet_ns(&prober->pace);
	prober->health_config.patience_ns = PATIENCE_SLOTS * pace_slot_ns(&prober->pace);
	health_configure(prober->health, &prober->health_config);
}

void prober_configure(struct prober *prober, const struct prober_config *config)
{
	prober->pace.share_ppm = config->share_ppm;
	prober->pace.max_rate = config->max_rate;
	prober->health_config = config->health;
	prober_rescale(prober);
}

static void pace_set_family(struct prober *prober, int family)
{
	prober->pace.mtu = prober->nic.mtu;
	prober->pace.small_size = probe_length(family, prober->nic.mtu, false) + ETHERNET_OVERHEAD;
	prober->pace.large_size = probe_length(family, prober->nic.mtu, true) + ETHERNET_OVERHEAD;
}

struct prober *prober_create(const struct nic *nic, const struct key *key,
			     const struct prober_config *config)
{
	struct prober *prober = xcalloc(1, sizeof(*prober));

	prober->nic = *nic;
	prober->key = *key;
	prober->health = health_create(&config->health);
	prober->peer_ids = INTERN_INIT(struct addr);
	arc4random_buf(&prober->seed, sizeof(prober->seed));
	pace_set_family(prober, AF_INET);
	prober_configure(prober, config);
	return prober;
}

int prober_start(struct prober *prober, struct error *err)
{
	const struct addr *locals[] = { &prober->nic.addr4, &prober->nic.addr6 };
	int ret = 0;

	for (size_t i = 0; i < ARRAY_SIZE(locals); i++)
		if (!addr_is_none(locals[i]))
			ret |= probe_socket_open(&prober->sockets[i], &prober->nic, locals[i], err);
	return ret;
}

void prober_destroy(struct prober *prober)
{
	for (size_t i = 0; i < ARRAY_SIZE(prober->sockets); i++)
		probe_socket_close(&prober->sockets[i]);
	vec_for_each(peer, &prober->peers)
		peer_free(peer);
	vec_free(&prober->peers);
	vec_free(&prober->urgent);
	vec_free(&prober->idle);
	intern_free(&prober->peer_ids);
	health_destroy(prober->health);
	free(prober);
}

void prober_peer_set(struct prober *prober, const struct addr *addr, const struct paths *paths,
		     const struct link_key *links)
{
	uint32_t id = intern_add(&prober->peer_ids, addr);
	struct peer **slot =
		id == prober->peers.n ? vec_push(&prober->peers) : &prober->peers.at[id];
	struct peer *peer;

	health_peer_set(prober->health, addr, paths->n, paths->nr_hops, links, paths->ends);
	prober->urgent.n = prober->idle.n = prober->busy_slots = prober->survey_due_ns = 0;
	if (prober->train.peer == *slot)
		prober->train.peer = NULL;
	if (prober->gauged.peer == *slot)
		prober->gauged.peer = NULL;
	prober->to_gauge.peer = NULL;
	if (!paths->n) {
		peer_free(slot);
		return;
	}
	if (!*slot) {
		*slot = xcalloc(1, sizeof(**slot));
		(*slot)->passes = key_passes(&prober->key, addr);
		(*slot)->log = (struct probe_log){ .peer = *addr,
						   .health = prober->health,
						   .counters = prober->counters,
						   .next_seq = arc4random() };
	}
	peer = *slot;
	probe_log_forget(&peer->log);
	peer->ports.n = peer->sent = 0;
	for (uint32_t i = 0; i < paths->n; i++)
		*vec_push(&peer->ports) = paths->ports[i][PORT_ECHO];
	/* With peers of both families, budget for the longer headers. */
	if (addr_family(addr) == AF_INET6)
		pace_set_family(prober, AF_INET6);
}

void prober_peer_use(struct prober *prober, const struct addr *addr, bool busy,
		     uint8_t traffic_class)
{
	struct peer *peer = peer_find(prober, addr);

	if (!peer)
		return;
	peer->busy = busy;
	peer->traffic_class = traffic_class;
}

bool prober_peer_answers(const struct prober *prober, const struct addr *addr)
{
	const struct peer *peer = peer_find(prober, addr);

	return peer && peer->log.answering;
}

uint8_t prober_peer_flags(const struct prober *prober, const struct addr *addr)
{
	const struct peer *peer = peer_find(prober, addr);

	return peer ? peer->log.flags : 0;
}

static void train_hear(struct prober *prober, const struct probe_record *record,
		       const struct probe_reply *reply)
{
	struct train *train = &prober->train;
	unsigned int end = reply->seq == train->large_seq + 1;

	if (!end && reply->seq != train->large_seq - 1)
		return;
	/* If the large probe was lost, nothing held the small ones apart. */
	if (end && !(reply->seen >> train->large_seq % PROBE_BLOCK & 1))
		return;
	train->left_ns[end] = record->left_ns;
	train->arrived_ns[end] = reply->arrived_ns;
	train->heard |= 1 << end;
	if (train->heard != 3)
		return;
	pace_sample(&prober->pace, (int64_t)(train->left_ns[1] - train->left_ns[0]),
		    (int64_t)(train->arrived_ns[1] - train->arrived_ns[0]));
	prober_rescale(prober);
}

static void gauge_end(struct prober *prober, uint64_t now_ns)
{
	double stretch[GAUGE_GAPS];

	gauge_stretch(&prober->gauge, &prober->pace, stretch);
	health_gauge(prober->health, &prober->gauged.peer->log.peer, prober->gauged.path, stretch,
		     now_ns);
	prober->gauged.peer = prober->to_gauge.peer = NULL;
}

static void stamps_read(struct prober *prober, const struct probe_socket *sock)
{
	struct probe_stamp stamps[PROBE_BATCH];
	int n;

	do {
		n = probe_socket_stamps(sock, stamps);
		for (int i = 0; i < n; i++) {
			struct peer *peer = peer_find(prober, &stamps[i].peer);

			prober->stamps_work = true;
			if (peer)
				probe_log_stamp(&peer->log, stamps[i].seq, stamps[i].left_ns);
		}
	} while (n == PROBE_BATCH);
}

static void reply_take(struct prober *prober, const struct probe_heard *heard)
{
	struct peer *peer = peer_find(prober, &heard->peer);
	const struct probe_record *record;
	struct probe_reply reply;
	bool sound =
		probe_reply_parse(&reply, heard->data, heard->len, peer ? peer->passes.reply : 0);

	if (!sound || !peer) {
		prober->counters[sound ? REPLIES_STALE : REPLIES_MALFORMED]++;
		return;
	}
	reply.heard_ns = heard->heard_ns;
	record = probe_log_reply(&peer->log, &reply, prober->health_config.patience_ns);
	if (record && peer == prober->train.peer)
		train_hear(prober, record, &reply);
	if (record && record->stamped && peer == prober->gauged.peer &&
	    gauge_hear(&prober->gauge, reply.seq, record->left_ns, reply.arrived_ns))
		gauge_end(prober, reply.heard_ns);
}

static void socket_read(struct prober *prober, const struct probe_socket *sock)
{
	struct probe_heard heard[PROBE_BATCH];
	int n = PROBE_BATCH;

	for (int batch = 0; batch < MAX_BATCHES && n == PROBE_BATCH; batch++) {
		/* In this order, no reply can overtake its probe's stamp. */
		n = probe_socket_replies(sock, heard);
		stamps_read(prober, sock);
		for (int i = 0; i < n; i++)
			reply_take(prober, &heard[i]);
	}
}

enum probe_size {
	SMALL,
	SPACER, /* counts as large, as it is not answered */
	LARGE
};

static void probe_send(struct prober *prober, const struct target *target, enum probe_size size,
		       uint32_t ask, uint64_t now_ns)
{
	bool large = size != SMALL;
	struct peer *peer = target->peer;
	int family = addr_family(&peer->log.peer);
	const struct probe_socket *sock = &prober->sockets[family == AF_INET6];
	uint32_t length = probe_length(family, prober->nic.mtu, large);
	const struct datagram_header header = {
		.src = sock->local,
		.dst = peer->log.peer,
		.src_port = peer->ports.at[target->path],
		.dst_port = PROBE_PORT,
		.label = roce_port_to_label(peer->ports.at[target->path]),
		.ttl = PROBE_TTL,
		.traffic_class = PROBE_TCLASS(peer->traffic_class),
	};

	if (size == SPACER)
		length = gauge_spacer_size(&prober->pace) - ETHERNET_OVERHEAD;
	if (addr_is_none(&sock->local) || !probe_socket_send(sock, &header, peer->log.next_seq, ask,
							     peer->passes.probe, length)) {
		prober->counters[PROBES_FAILED]++;
		return;
	}
	probe_log_send(&peer->log, target->path, large, now_ns, prober->stamps_work);
	peer->sent++;
	prober->counters[large ? PROBES_SENT_LARGE : PROBES_SENT]++;
	prober->counters[PROBE_BYTES] += length + ETHERNET_OVERHEAD;
}

static bool train_is_due(const struct prober *prober, uint32_t length)
{
	return !prober->counters[PROBES_SENT_LARGE] ||
	       prober->train.smalls * pace_slot_ns(&prober->pace) >=
		       pace_train_ns(&prober->pace, length);
}

/* Ranks move in step, so a train that holds up one host's traffic holds up a whole job. */
static uint32_t train_length(const struct prober *prober)
{
	if (prober->any_busy && pace_train_is_felt(&prober->pace) && prober->nr_lone < MAX_LONE)
		return 1;
	return pace_train_length(&prober->pace);
}

static void train_send(struct prober *prober, const struct target *target, uint64_t now_ns)
{
	const struct probe_log *log = &target->peer->log;
	uint32_t length = train_length(prober), first = log->next_seq;

	if (!train_is_due(prober, length) || !log->answering ||
	    !health_usable(health_path(prober->health, &log->peer, target->path).state))
		return;
	if (prober->to_gauge.peer && !gauge_is_affordable(&prober->gauge, &prober->pace) &&
	    rng_below(&prober->seed, 2)) {
		gauge_earn(&prober->gauge, (uint64_t)length * prober->pace.large_size);
		prober->train.smalls = 0;
		return;
	}
	prober->nr_lone = length == 1 ? prober->nr_lone + 1 : 0;
	if (length == 1) {
		prober->train = (struct train){};
		probe_send(prober, target, LARGE, 0, now_ns);
		return;
	}
	for (uint32_t i = 1; i < length; i++)
		probe_send(prober, target, LARGE, 0, now_ns);
	probe_send(prober, target, SMALL, first, now_ns);
	prober->train = (struct train){ .peer = target->peer, .large_seq = log->next_seq };
	probe_send(prober, target, LARGE, 0, now_ns);
	probe_send(prober, target, SMALL, prober->train.large_seq, now_ns);
}

/* Where traffic queues, no shaper has a burst to spare, and the large probes are left out. */
static void gauge_send(struct prober *prober, const struct target *target, uint64_t now_ns)
{
	const struct probe_log *log = &target->peer->log;
	uint64_t delay_ns = health_path(prober->health, &log->peer, target->path).delay_ns;
	uint32_t nr_large = pace_burst_length(&prober->pace) - 1;

	if (delay_ns > GAUGE_QUEUED_PACKETS * pace_packet_ns(&prober->pace))
		nr_large = 0;
	for (uint32_t i = 0; i < nr_large; i++)
		probe_send(prober, target, LARGE, 0, now_ns);
	gauge_begin(&prober->gauge, &prober->pace, nr_large, log->next_seq);
	for (int i = 0; i <= GAUGE_GAPS; i++) {
		if (i)
			probe_send(prober, target, SPACER, 0, now_ns);
		probe_send(prober, target, SMALL, prober->gauge.first_seq, now_ns);
	}
	prober->gauged = *target;
	prober->gauge_due_ns = now_ns + log->rtt_ns + delay_ns +
			       GAUGE_PATIENCE * prober->health_config.patience_ns;
}

static void gauge_consider(struct prober *prober, uint64_t now_ns)
{
	if (prober->gauged.peer && now_ns >= prober->gauge_due_ns)
		gauge_end(prober, now_ns);
	if (!prober->gauged.peer && prober->to_gauge.peer &&
	    gauge_is_affordable(&prober->gauge, &prober->pace))
		gauge_send(prober, &prober->to_gauge, now_ns);
}

/* Draws the next path to gauge from among those that need it most. */
static void gauge_survey(struct prober *prober, const struct target *target, uint64_t now_ns)
{
	const struct probe_log *log = &target->peer->log;
	enum gauge_need need;

	if (!log->answering || !gauge_is_possible(&prober->pace))
		return;
	need = health_gauge_need(prober->health, &log->peer, target->path, now_ns);
	if (!need || need < prober->gauge_need || (need == GAUGE_ROUTINE && log->thin) ||
	    !health_usable(health_path(prober->health, &log->peer, target->path).state))
		return;
	if (need > prober->gauge_need)
		prober->nr_gauge_candidates = 0;
	prober->gauge_need = need;
	if (!rng_below(&prober->seed, ++prober->nr_gauge_candidates))
		prober->to_gauge = *target;
}

static bool target_is_urgent(const struct prober *prober, const struct target *target)
{
	const struct peer *peer = target->peer;
	struct path_health path;

	if (!peer->log.answering)
		return peer->sent < GREETINGS * peer->ports.n;
	if (peer->busy || peer->log.flags & PROBE_F_SENDING ||
	    peer->log.unanswered >= DOUBT_UNANSWERED)
		return true;
	path = health_path(prober->health, &peer->log.peer, target->path);
	return (!path.sampled_ns && health_usable(path.state)) ||
	       health_path_in_doubt(prober->health, &peer->log.peer, target->path);
}

static void peer_survey(struct prober *prober, struct peer *peer, uint64_t now_ns)
{
	prober->any_busy |= peer->busy;
	probe_log_check_silence(&peer->log, now_ns, prober->health_config.patience_ns);
	for (uint32_t i = 0; i < peer->ports.n; i++) {
		struct target target = { peer, i };

		if (!peer->ports.at[i])
			continue;
		gauge_survey(prober, &target, now_ns);
		if (target_is_urgent(prober, &target))
			*vec_push(&prober->urgent) = target;
		else
			*vec_push(&prober->idle) = target;
	}
}

/* Spreads each peer's probes, and each link's, over the round, alike from one survey to the next.
 */
static void urgent_shuffle(struct prober *prober)
{
	uint64_t seed = 0;

	for (size_t n = prober->urgent.n; n > 1; n--) {
		struct target *drawn = &prober->urgent.at[rng_below(&seed, n)];
		struct target last = prober->urgent.at[n - 1];

		prober->urgent.at[n - 1] = *drawn;
		*drawn = last;
	}
}

static void round_begin(struct prober *prober, uint64_t now_ns)
{
	size_t spare;

	if (now_ns >= prober->survey_due_ns) {
		prober->urgent.n = prober->idle.n = 0;
		prober->any_busy = false;
		prober->to_gauge.peer = NULL;
		prober->gauge_need = GAUGE_NONE;
		vec_for_each(peer, &prober->peers)
			if (*peer)
				peer_survey(prober, *peer, now_ns);
		/* Traffic would feel a gauge, so it gets none without a cause. */
		if (prober->any_busy && prober->gauge_need == GAUGE_ROUTINE)
			prober->to_gauge.peer = NULL;
		urgent_shuffle(prober);
		prober->survey_due_ns =
			now_ns + (prober->urgent.n + prober->idle.n) * SURVEY_NS_PER_PATH;
		/* Each path that the tracer finds forces a survey, but not its dear part. */
		if (now_ns >= prober->update_due_ns) {
			health_update(prober->health, now_ns);
			prober->update_due_ns = prober->survey_due_ns;
		}
	}
	spare = ROUND_MIN_SLOTS - MIN(prober->urgent.n, ROUND_MIN_SLOTS);
	spare = MAX(spare, DIV_ROUND_UP(prober->urgent.n, 4));
	prober->busy_slots =
		prober->urgent.n + MIN(spare, DIV_ROUND_UP(prober->idle.n, IDLE_MIN_ROUNDS));
	prober->slot = 0;
}

static void slot_spend(struct prober *prober, uint64_t now_ns)
{
	const struct target *target;
	size_t slot;

	if (prober->slot >= MAX(prober->busy_slots, ROUND_MIN_SLOTS))
		round_begin(prober, now_ns);
	slot = prober->slot++;
	if (slot >= prober->busy_slots) {
		gauge_earn(&prober->gauge, 2ULL * prober->pace.small_size);
		return;
	}
	target = slot < prober->urgent.n ? &prober->urgent.at[slot] :
					   &prober->idle.at[prober->next_idle++ % prober->idle.n];
	if (rng_below(&prober->seed, target->peer->log.thin + 1))
		return;
	prober->train.smalls += target->peer->log.answering;
	probe_send(prober, target, SMALL, probe_log_ask(&target->peer->log, &prober->seed), now_ns);
}

/* Busy paths get three trains in four. */
static void train_consider(struct prober *prober, uint64_t now_ns)
{
	bool idle = !prober->urgent.n || (prober->idle.n && !rng_below(&prober->seed, 4));
	const struct target *targets = idle ? prober->idle.at : prober->urgent.at;
	size_t n = idle ? prober->idle.n : prober->urgent.n;

	if (n)
		train_send(prober, &targets[rng_below(&prober->seed, n)], now_ns);
}

uint64_t prober_run(struct prober *prober, uint64_t now_ns)
{
	unsigned int slots = prober->urgent.n ? TICK_SLOTS : ROUND_MIN_SLOTS;

	for (size_t i = 0; i < ARRAY_SIZE(prober->sockets); i++)
		if (!addr_is_none(&prober->sockets[i].local))
			socket_read(prober, &prober->sockets[i]);
	for (unsigned int i = 0; i < slots; i++)
		slot_spend(prober, now_ns);
	gauge_consider(prober, now_ns);
	train_consider(prober, now_ns);
	return slots * pace_slot_ns(&prober->pace);
}

struct health *prober_health(const struct prober *prober)
{
	return prober->health;
}

const struct probe_pace *prober_pace(const struct prober *prober)
{
	return &prober->pace;
}

const uint64_t *prober_counters(const struct prober *prober)
{
	return prober->counters;
}
