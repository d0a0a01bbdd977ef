// SPDX-License-Identifier: GPL-2.0-only
/*
 * End-to-end probes, and a reflector that follows bpf/reflect.h with no key. A probe costs one
 * event, as it arrives. Stamps and replies wait in the socket, and cannot be read before their
 * time.
 */
#include <endian.h>
#include <math.h>

#include "model/roce.h"
#include "sim/sim.h"

/* One system call, so no two probes leave a host closer together. */
#define SEND_NS 2000
#define SOCKET_MAX_WAITING 1024
/* One noisy stamp in so many is off by so many times as much, as after a late interrupt. */
#define SPIKE 100

#define MAX_JUMP 0x10000
#define MAX_SPAN 0x40000000
#define LOAD_SLOTS 128
#define THIN_LOAD 1.25
#define MAX_LOAD 1.5

struct probe_socket {
	struct sim_nic *nic;
	VEC(struct probe_stamp) stamps; /* both in order of time */
	VEC(struct probe_heard) replies;
};

struct probe_flight {
	struct event event;
	struct sim_nic *from, *to;
	uint32_t seq, ask;
	uint64_t pass;
	bool large;
};

struct sender {
	uint32_t endpoint;
	uint8_t flags;
	bool noted;
	uint64_t due_ns;
	uint32_t first, last;
	uint64_t blocks[REFLECT_BLOCKS]; /* a block's number, above its bits */
};

struct reflector {
	struct sim_nic *nic;
	VEC(struct allowance) allowed;
	VEC(struct sender) senders; /* only those allowed, in order of endpoint */
	uint8_t flags, thin;
	uint64_t interval_ns, due_ns;
	uint64_t offered, offered_ns;
	uint64_t counters[REFLECT_NR_COUNTERS];
};

static uint64_t nic_clock_ns(const struct sim_nic *nic)
{
	return sim_now(nic->host->sim) + nic->host->clock_ahead_ns;
}

/* Software stamps a packet before it leaves, and after it has arrived. */
static uint64_t stamp_error_ns(struct sim_host *host)
{
	double mean = (double)host->sim->config.stamp_noise_ns / 2;

	if (!mean)
		return 0;
	if (!rng_below(&host->rng, SPIKE))
		mean *= SPIKE;
	return (uint64_t)(-mean * log(ldexp((double)(rng_next(&host->rng) | 1), -64)));
}

static bool allowance_covers(const struct allowance *allowance, const struct addr *addr)
{
	const uint8_t *prefix = (const uint8_t *)allowance->prefix.addr;
	uint32_t whole = allowance->prefix.bits / 8, rest = allowance->prefix.bits % 8;

	return !memcmp(prefix, addr, whole) &&
	       (!rest || !((prefix[whole] ^ addr->bytes[whole]) >> (8 - rest)));
}

/* Sets its flags, and gives whether it is allowed. */
static bool sender_judge(struct sender *sender, const struct reflector *reflector)
{
	struct addr addr = fabric_addr(&reflector->nic->host->sim->fabric, sender->endpoint);
	uint32_t longest = 0;
	bool allowed = false;

	sender->flags = 0;
	vec_for_each(allowance, &reflector->allowed) {
		if (allowance->prefix.bits < longest || !allowance_covers(allowance, &addr))
			continue;
		if (allowance->prefix.bits > longest)
			sender->flags = 0;
		longest = allowance->prefix.bits;
		allowed = true;
		sender->flags |= allowance->flags;
	}
	return allowed;
}

static int sender_compare(const void *endpoint, const void *sender)
{
	return COMPARE(*(const uint32_t *)endpoint, ((const struct sender *)sender)->endpoint);
}

/* Gives NULL if it is not allowed. */
static struct sender *sender_find(struct reflector *reflector, uint32_t endpoint)
{
	struct sender *sender = NULL, fresh;

	if (reflector->senders.n)
		sender = bsearch(&endpoint, reflector->senders.at, reflector->senders.n,
				 sizeof(*sender), sender_compare);
	if (sender)
		return sender;
	fresh = (struct sender){ .endpoint = endpoint };
	if (!sender_judge(&fresh, reflector))
		return NULL;
	for (sender = vec_push(&reflector->senders);
	     sender > reflector->senders.at && sender[-1].endpoint > endpoint; sender--)
		*sender = sender[-1];
	*sender = fresh;
	return sender;
}

static void sender_note(struct sender *sender, uint32_t seq)
{
	uint32_t block = seq / PROBE_BLOCK;
	uint64_t *word = &sender->blocks[block % REFLECT_BLOCKS];

	if (!sender->noted || seq - sender->last + MAX_JUMP > 2 * MAX_JUMP)
		sender->first = seq;
	else if ((int32_t)(seq - sender->first) > MAX_SPAN)
		sender->first = seq - MAX_JUMP;
	sender->noted = true;
	sender->last = seq;
	if (*word >> 32 != block)
		*word = (uint64_t)block << 32;
	*word |= 1ULL << seq % PROBE_BLOCK;
}

static uint32_t sender_seen(const struct sender *sender, uint32_t ask)
{
	uint64_t word = sender->blocks[ask / PROBE_BLOCK % REFLECT_BLOCKS];

	return word >> 32 == ask / PROBE_BLOCK ? word : 0;
}

static bool reply_admit(uint64_t *due_ns, uint64_t now_ns, uint64_t interval_ns, uint32_t burst)
{
	uint64_t due = MAX(*due_ns, now_ns);

	if (due - now_ns >= burst * interval_ns)
		return false;
	*due_ns = due + interval_ns;
	return true;
}

/* Fills in @reply if it gives REFLECT_ANSWERED. */
static enum reflect_counter reflector_hear(struct reflector *reflector,
					   const struct probe_flight *probe,
					   struct probe_message *reply)
{
	struct sender *sender = sender_find(reflector, probe->from->endpoint);
	uint64_t now_ns = nic_clock_ns(reflector->nic);

	if (!sender)
		return REFLECT_NOT_ALLOWED;
	if (probe->pass)
		return REFLECT_OTHER_KEY;
	sender_note(sender, probe->seq);
	if (probe->large)
		return REFLECT_NOTED;
	if (!reply_admit(&sender->due_ns, now_ns, reflector->interval_ns * 5 / 4,
			 REFLECT_BURST / 2))
		return REFLECT_OVER_SENDER_RATE;
	if (!reply_admit(&reflector->due_ns, now_ns, reflector->interval_ns, REFLECT_BURST))
		return REFLECT_OVER_RATE;
	*reply = (struct probe_message){
		.magic = htonl(PROBE_MAGIC),
		.version = PROBE_VERSION,
		.type = PROBE_REPLY,
		.flags = reflector->flags | sender->flags,
		.thin = reflector->thin,
		.seq = htonl(probe->seq),
		.ask = htonl(probe->ask),
		.seen = htonl(sender_seen(sender, probe->ask)),
		.first = htonl(sender->first),
		.arrived_ns = htobe64(now_ns + stamp_error_ns(reflector->nic->host)),
	};
	return REFLECT_ANSWERED;
}

static void reply_send(struct sim_nic *from, struct sim_nic *to, const struct probe_message *reply)
{
	struct sim *sim = from->host->sim;
	struct fabric *fabric = &sim->fabric;
	const struct tuple tuple = { fabric_addr(fabric, from->endpoint),
				     fabric_addr(fabric, to->endpoint),
				     ROCE_PORT_MIN + rng_below(&from->host->rng, ROCE_NR_PORTS),
				     PROBE_REPLY_PORT, .protocol = IPPROTO_UDP };
	struct probe_heard heard = { tuple.src, .len = sizeof(*reply) }, *place;
	struct probe_socket *sock = to->probe_socket;
	struct way way;

	if (!fabric_route(fabric, fabric_host(from->endpoint), &tuple, &way))
		return;
	heard.heard_ns = fabric_carry(fabric, &way, probe_length(addr_family(&tuple.src), 0, false),
				      sim_now(sim));
	if (!heard.heard_ns || !sock || sock->replies.n == SOCKET_MAX_WAITING)
		return;
	/* The reply has left no sooner than the probe's stamp says that it arrived. */
	heard.heard_ns += be64toh(reply->arrived_ns) - nic_clock_ns(from);
	heard.heard_ns += to->host->clock_ahead_ns + stamp_error_ns(to->host);
	memcpy(heard.data, reply, sizeof(*reply));
	for (place = vec_push(&sock->replies);
	     place > sock->replies.at && place[-1].heard_ns > heard.heard_ns; place--)
		*place = place[-1];
	*place = heard;
}

static void probe_land(struct event *event)
{
	const struct probe_flight *probe = container_of(event, struct probe_flight, event);
	struct reflector *reflector = probe->to->reflector;
	struct probe_message reply;
	enum reflect_counter outcome;

	if (!reflector)
		return;
	outcome = reflector_hear(reflector, probe, &reply);
	reflector->counters[outcome]++;
	if (outcome == REFLECT_ANSWERED)
		reply_send(probe->to, probe->from, &reply);
}

static struct probe_socket *sim_probe_open(struct io *io, const struct nic *nic,
					   const struct addr *local, struct error *err)
{
	struct sim_nic *own = sim_io_nic(io, nic);

	if (own->probe_socket) {
		error_set(err, "cannot hear probe replies at %s port %d: it is in use",
			  addr_str(local), PROBE_REPLY_PORT);
		return NULL;
	}
	own->probe_socket = xcalloc(1, sizeof(*own->probe_socket));
	own->probe_socket->nic = own;
	return own->probe_socket;
}

static void sim_probe_close(struct probe_socket *sock)
{
	if (!sock)
		return;
	sock->nic->probe_socket = NULL;
	vec_free(&sock->stamps);
	vec_free(&sock->replies);
	free(sock);
}

static bool sim_probe_send(struct probe_socket *sock, const struct datagram_header *header,
			   uint32_t seq, uint32_t ask, uint64_t pass, uint32_t length)
{
	const struct tuple tuple = { header->src, header->dst, header->src_port, header->dst_port,
				     .protocol = IPPROTO_UDP };
	struct sim_host *host = sock->nic->host;
	struct fabric *fabric = &host->sim->fabric;
	struct probe_flight *probe;
	uint64_t at_ns;
	struct way way;
	bool routed;

	if (!sock->nic->nic.up || length > sock->nic->nic.mtu)
		return false;
	routed = fabric_route(fabric, fabric_host(sock->nic->endpoint), &tuple, &way);
	host->sent_ns = MAX(host->sent_ns + SEND_NS, sim_now(host->sim));
	at_ns = fabric_departure(fabric, &way, host->sent_ns) + host->clock_ahead_ns;
	host->sent_ns += stamp_error_ns(host);
	if (sock->stamps.n < SOCKET_MAX_WAITING)
		*vec_push(&sock->stamps) = (struct probe_stamp){ header->dst, seq, at_ns };
	at_ns = routed ? fabric_carry(fabric, &way, length, host->sent_ns) : 0;
	if (!at_ns)
		return true;
	probe = event_post(&host->sim->events, sizeof(*probe), probe_land, at_ns);
	probe->from = sock->nic;
	probe->to = sim_nic(host->sim, fabric_endpoint(fabric, &header->dst));
	probe->seq = seq;
	probe->ask = ask;
	probe->pass = pass;
	probe->large = length > probe_length(addr_family(&header->dst), 0, false);
	return true;
}

/* Moves the first @n of the *@total items at @from to @out. */
static int items_take(void *out, void *from, size_t *total, size_t n, size_t size)
{
	if (!n)
		return 0;
	*total -= n;
	memcpy(out, from, n * size);
	memmove(from, (char *)from + n * size, *total * size);
	return (int)n;
}

static int sim_probe_stamps(struct probe_socket *sock, struct probe_stamp out[PROBE_BATCH])
{
	size_t n = 0;

	while (n < MIN(sock->stamps.n, PROBE_BATCH) &&
	       sock->stamps.at[n].left_ns <= nic_clock_ns(sock->nic))
		n++;
	return items_take(out, sock->stamps.at, &sock->stamps.n, n, sizeof(*out));
}

static int sim_probe_replies(struct probe_socket *sock, struct probe_heard out[PROBE_BATCH])
{
	size_t n = 0;

	while (n < MIN(sock->replies.n, PROBE_BATCH) &&
	       sock->replies.at[n].heard_ns <= nic_clock_ns(sock->nic))
		n++;
	return items_take(out, sock->replies.at, &sock->replies.n, n, sizeof(*out));
}

static struct reflector *sim_reflector_open(struct io *io, const struct nic *nic, struct error *err)
{
	struct sim_nic *own = sim_io_nic(io, nic);

	if (own->reflector) {
		error_set(err, "%s has a reflector already", nic->name);
		return NULL;
	}
	own->reflector = xcalloc(1, sizeof(*own->reflector));
	own->reflector->nic = own;
	return own->reflector;
}

static void sim_reflector_close(struct reflector *reflector)
{
	if (!reflector)
		return;
	reflector->nic->reflector = NULL;
	vec_free(&reflector->allowed);
	vec_free(&reflector->senders);
	free(reflector);
}

static size_t sim_reflector_allow(struct reflector *reflector, struct allowance *list, size_t n)
{
	size_t kept = 0;

	reflector->allowed.n = 0;
	for (size_t i = 0; i < MIN(n, REFLECT_MAX_ALLOWED); i++)
		*vec_push(&reflector->allowed) = list[i];
	vec_for_each(sender, &reflector->senders)
		if (sender_judge(sender, reflector))
			reflector->senders.at[kept++] = *sender;
	reflector->senders.n = kept;
	if (!kept)
		vec_free(&reflector->senders);
	return n - reflector->allowed.n;
}

static void sim_reflector_offer(struct reflector *reflector, uint8_t flags)
{
	reflector->flags = flags;
}

static void sim_reflector_pace(struct reflector *reflector, uint64_t interval_ns, uint64_t now_ns)
{
	uint64_t offered =
		reflector->counters[REFLECT_ANSWERED] + reflector->counters[REFLECT_OVER_RATE];
	double slots = (double)(now_ns - reflector->offered_ns) / (double)interval_ns, every;

	reflector->interval_ns = (uint64_t)((double)interval_ns / MAX_LOAD);
	if (slots < LOAD_SLOTS)
		return;
	every = (reflector->thin + 1) * (double)(offered - reflector->offered) / slots / THIN_LOAD;
	if (reflector->offered_ns)
		reflector->thin = (uint8_t)fmin(fmax(ceil(every) - 1, 0), UINT8_MAX);
	reflector->offered = offered;
	reflector->offered_ns = now_ns;
}

static void sim_reflector_state(const struct reflector *reflector, struct reflector_state *state)
{
	*state = (struct reflector_state){ .hook = "xdp" };
	memcpy(state->counters, reflector->counters, sizeof(state->counters));
}

void sim_probe_ops(struct io_ops *ops)
{
	ops->probe_open = sim_probe_open;
	ops->probe_close = sim_probe_close;
	ops->probe_send = sim_probe_send;
	ops->probe_stamps = sim_probe_stamps;
	ops->probe_replies = sim_probe_replies;
	ops->reflector_open = sim_reflector_open;
	ops->reflector_close = sim_reflector_close;
	ops->reflector_allow = sim_reflector_allow;
	ops->reflector_offer = sim_reflector_offer;
	ops->reflector_pace = sim_reflector_pace;
	ops->reflector_state = sim_reflector_state;
}
