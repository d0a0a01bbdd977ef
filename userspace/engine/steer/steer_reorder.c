// SPDX-License-Identifier: GPL-2.0-only
/* The receiving half of a spray: restores order, and tells the peers so for as long as it can. */
#include "engine/steer/steer_private.h"

#define RETRY_NS (5 * NSEC_PER_SEC)
/* Peers hear that the offer is withdrawn only with their next probe. */
#define GRACE_NS (10 * NSEC_PER_SEC)
/* A busy host may take this long to pass a packet on, however fast its link. */
#define WAIT_MIN_US 50000
#define WAIT_MAX_US 60000000

/* The wait must outlast the queues on a path, so it follows the link's measured rate. */
static void reorder_set_wait(struct steer *steer)
{
	uint64_t us = steer->reorder_wait_packets * steer->host.packet_ns / NSEC_PER_USEC;
	uint64_t old = steer->reorder_wait_us;
	struct error ignored;

	us = MIN(MAX(us, WAIT_MIN_US), WAIT_MAX_US);
	if (!steer->reorder_wait_packets || (us > old - old / 8 && us < old + old / 8))
		return;
	if (!steer->ops->tune(steer->device->act, "reorder_timeout_us", us, &ignored))
		steer->reorder_wait_us = us;
}

/* Gives whether every peer may spray. The offer goes to all of them or to none. */
static bool reorder_start(struct steer *steer)
{
	bool retry = steer->host.now_ns >= steer->reorder_retry_ns, any = false, refused = false;

	if (retry)
		steer->reorder_retry_ns = steer->host.now_ns + RETRY_NS;
	vec_for_each(peer, &steer->peers) {
		if (peer->refused ? retry :
				    !peer->reordered || peer->nr_qps != peer->nr_qps_checked) {
			peer->refused = steer->ops->reorder(steer->device->act, &peer->addr, true,
							    &steer->why_no_reorder);
			peer->reordered |= !peer->refused;
			peer->nr_qps_checked = peer->nr_qps;
		}
		any |= peer->reordered;
		refused |= peer->refused;
	}
	if (!refused)
		steer->why_no_reorder = (struct error){};
	return any && !refused;
}

static void reorder_stop(struct steer *steer)
{
	struct error ignored;

	vec_for_each(peer, &steer->peers) {
		if (peer->reordered)
			steer->ops->reorder(steer->device->act, &peer->addr, false, &ignored);
		peer->reordered = peer->refused = false;
	}
	steer->reorder_wait_us = 0;
}

static bool reorder_is_wanted(const struct steer *steer)
{
	vec_for_each(peer, &steer->peers)
		if (steer->policy->reorders && steer->policy->reorders(&steer->host, &peer->view))
			return true;
	return false;
}

void steer_reorder_update(struct steer *steer)
{
	struct actuator_state state;
	bool offered;

	if (!steer->ops->reorder)
		return;
	steer->ops->state(steer->device->act, &state);
	steer->reorder_wanted = reorder_is_wanted(steer);
	offered = steer->reorder_wanted && state.can_reorder && reorder_start(steer);
	if (offered) {
		reorder_set_wait(steer);
		steer->offered_ns = steer->host.now_ns;
	} else if (!state.can_reorder) {
		/* A module that loads later starts from its defaults. */
		reorder_stop(steer);
		steer->why_no_reorder = state.why_no_module;
	} else if (!steer->reorder_wanted && steer->host.now_ns > steer->offered_ns + GRACE_NS) {
		reorder_stop(steer);
	}
	if (offered != steer->offered)
		watch_offer(steer->device->watch, offered ? PROBE_F_REORDERS : 0);
	steer->offered = offered;
}
