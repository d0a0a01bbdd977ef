// SPDX-License-Identifier: GPL-2.0-only
#include "engine/paths/alt_nic.h"

#include "engine/health/path_monitor.h"
#include "base/intern.h"
#include "linux/loop.h"

#define KEEP_FOR (20 * USEC_PER_SEC)

struct lender {
	struct device *device; /* NULL if the slot is free */
	struct tracer *tracer;
};

struct loan {
	struct trace trace; /* has no paths unless some are borrowed */
	uint64_t wanted_at[BORROW_MAX_LENDERS]; /* 0 if it is not */
	VEC(struct exit) exits; /* in force */
};

struct borrow {
	struct device *device;
	struct lender lenders[BORROW_MAX_LENDERS];
	struct intern peers;
	VEC(struct loan) loans;
};

struct borrow *borrow_new(struct device *device)
{
	struct borrow *borrow = xcalloc(1, sizeof(*borrow));

	borrow->device = device;
	borrow->peers = INTERN_INIT(struct addr);
	return borrow;
}

void borrow_free(struct borrow *borrow)
{
	for (size_t i = 0; i < BORROW_MAX_LENDERS; i++)
		tracer_close(borrow->lenders[i].tracer);
	vec_for_each(loan, &borrow->loans) {
		paths_free(&loan->trace.paths);
		vec_free(&loan->exits);
	}
	vec_free(&borrow->loans);
	intern_free(&borrow->peers);
	free(borrow);
}

static struct loan *borrow_loan(const struct borrow *borrow, const struct addr *peer)
{
	uint32_t id = intern_find(&borrow->peers, peer);

	return id == INTERN_NONE ? NULL : &borrow->loans.at[id];
}

const struct trace *borrow_trace(const struct borrow *borrow, const struct addr *peer)
{
	const struct trace *own = tracer_find(borrow->device->tracer, peer);
	const struct loan *loan = borrow_loan(borrow, peer);

	return own && loan && loan->trace.paths.n ? &loan->trace : own;
}

struct device *borrow_lender(const struct borrow *borrow, uint8_t rail)
{
	return rail && rail <= BORROW_MAX_LENDERS ? borrow->lenders[rail - 1].device : NULL;
}

const char *borrow_rail_name(const struct borrow *borrow, uint8_t rail)
{
	const struct bond *bond = &borrow->device->nic.bond;

	if (rail && rail <= bond->nr_members)
		return bond->members[rail - 1].name;
	return borrow_lender(borrow, rail) ? borrow_lender(borrow, rail)->nic.name : NULL;
}

static bool paths_use_port(const struct paths *paths, const uint16_t ports[NR_PORT_KINDS])
{
	for (uint32_t i = 0; i < paths->n; i++)
		if (paths->ports[i][PORT_ECHO] == ports[PORT_ECHO])
			return true;
	return paths_find_port(paths, ports[PORT_ROCE]) >= 0;
}

/* A path that cannot be probed could never be trusted. */
static void paths_add_lent(struct paths *paths, const struct trace *lent, uint8_t rail)
{
	for (uint32_t i = 0; lent && !lent->failure && i < lent->paths.n; i++)
		if (lent->paths.ports[i][PORT_ECHO] && !paths_use_port(paths, lent->paths.ports[i]))
			paths_append(paths, &lent->paths, i, rail);
}

static bool exits_have(const struct exit *exits, size_t n, const struct exit *exit)
{
	for (size_t i = 0; i < n; i++)
		if (exits[i].port == exit->port && exits[i].probe == exit->probe &&
		    exits[i].ifindex == exit->ifindex)
			return true;
	return false;
}

/* An exit that stays is not touched. Gives false, with none in force, if one cannot be stored. */
static bool loan_set_exits(const struct borrow *borrow, struct loan *loan,
			   const struct paths *paths)
{
	struct actuator *act = borrow->device->act;
	typeof(loan->exits) old = loan->exits;
	struct error ignored;
	int ret = 0;

	loan->exits = (typeof(old)){};
	for (uint32_t i = 0; i < paths->n * NR_PORT_KINDS; i++) {
		const struct device *lender =
			borrow_lender(borrow, path_ends(paths, i / NR_PORT_KINDS).near);
		int kind = (int)(i % NR_PORT_KINDS);

		if (lender)
			*vec_push(&loan->exits) =
				(struct exit){ loan->trace.peer,
					       paths->ports[i / NR_PORT_KINDS][kind],
					       kind == PORT_ECHO, lender->nic.ifindex };
	}
	vec_for_each(exit, &old)
		if (!exits_have(loan->exits.at, loan->exits.n, exit))
			act->ops->divert(act,
					 &(struct exit){ exit->peer, exit->port, exit->probe, 0 },
					 &ignored);
	vec_for_each(exit, &loan->exits)
		if (!exits_have(old.at, old.n, exit))
			ret |= act->ops->divert(act, exit, &ignored);
	vec_free(&old);
	if (ret)
		loan_set_exits(borrow, loan, &(struct paths){});
	return !ret;
}

static void loan_update(const struct borrow *borrow, struct loan *loan, const struct trace *own)
{
	struct addr peer = loan->trace.peer;
	struct paths paths = {};

	if (own)
		paths_copy(&paths, &own->paths);
	for (uint8_t i = 0; paths.n && i < BORROW_MAX_LENDERS; i++)
		if (loan->wanted_at[i])
			paths_add_lent(&paths, tracer_find(borrow->lenders[i].tracer, &peer),
				       i + 1);
	if (!loan_set_exits(borrow, loan, &paths) || !loan->exits.n)
		paths_free(&paths);
	paths_free(&loan->trace.paths);
	loan->trace = (struct trace){ peer, paths, .running = own && own->running,
				      .stale = own && own->stale };
}

void borrow_traced(struct borrow *borrow, const struct addr *peer)
{
	const struct trace *own = tracer_find(borrow->device->tracer, peer);
	struct loan *loan = borrow_loan(borrow, peer);

	if (loan)
		loan_update(borrow, loan, own);
	if (own)
		watch_trace(borrow->device->watch, borrow_trace(borrow, peer));
}

static void lender_traced(void *context, const struct trace *trace, bool moved)
{
	borrow_traced(context, &trace->peer);
}

bool borrow_is_possible(const struct borrow *borrow, const struct device *other)
{
	const struct device *device = borrow->device;

	return other != device && device->act->ops->divert && other->act &&
	       other->act->ops->divert && other->nic.up && other->nic.mtu >= device->nic.mtu &&
	       !device->nic.bond.ifindex && !other->nic.bond.ifindex;
}

static struct lender *borrow_enlist(struct borrow *borrow, struct device *other)
{
	struct tracer_config config = {
		.nic = &borrow->device->nic,
		.loop = other->agent->loop,
		.exit_ifindex = other->nic.ifindex,
		.echo = true,
		.changed = lender_traced,
		.context = borrow,
	};
	struct lender *slot = NULL;
	struct error ignored;

	for (struct lender *each = borrow->lenders; each < borrow->lenders + BORROW_MAX_LENDERS;
	     each++) {
		if (each->device == other)
			return each;
		if (!each->device && !slot)
			slot = each;
	}
	if (!slot)
		return NULL;
	config.exit_number = slot - borrow->lenders + 1;
	slot->tracer = tracer_open(&config, &ignored);
	slot->device = slot->tracer ? other : NULL;
	return slot->tracer ? slot : NULL;
}

bool borrow_want(struct borrow *borrow, const struct addr *peer, struct device *other)
{
	struct lender *lender = borrow_enlist(borrow, other);
	const struct trace *trace;
	struct error ignored;
	uint64_t *wanted_at;
	bool news;

	trace = lender ? tracer_want(lender->tracer, peer, false, &ignored) : NULL;
	if (!trace || trace->failure)
		return false;
	if (intern_add(&borrow->peers, peer) == borrow->loans.n)
		vec_push(&borrow->loans)->trace.peer = *peer;
	wanted_at = &borrow_loan(borrow, peer)->wanted_at[lender - borrow->lenders];
	news = !*wanted_at;
	*wanted_at = loop_now();
	if (news)
		borrow_traced(borrow, peer);
	return true;
}

static void loan_end(struct borrow *borrow, struct loan *loan, size_t lender)
{
	struct addr peer = loan->trace.peer;

	if (!loan->wanted_at[lender])
		return;
	loan->wanted_at[lender] = 0;
	borrow_traced(borrow, &peer);
}

void borrow_expire(struct borrow *borrow)
{
	uint64_t now = loop_now();

	vec_for_each(loan, &borrow->loans)
		for (size_t i = 0; i < BORROW_MAX_LENDERS; i++)
			if (now - loan->wanted_at[i] > KEEP_FOR)
				loan_end(borrow, loan, i);
}

void borrow_forget(struct borrow *borrow, const struct device *other)
{
	for (size_t i = 0; i < BORROW_MAX_LENDERS; i++) {
		if (borrow->lenders[i].device != other)
			continue;
		vec_for_each(loan, &borrow->loans)
			loan_end(borrow, loan, i);
		tracer_close(borrow->lenders[i].tracer);
		borrow->lenders[i] = (struct lender){};
	}
}
