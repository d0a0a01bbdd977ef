// SPDX-License-Identifier: GPL-2.0-only
/* Tells the policy what the host's other NICs carry, and borrows from them what it could use. */
#include "engine/paths/alt_nic.h"
#include "engine/jobs/job.h"
#include "engine/steer/steer_private.h"

_Static_assert(BOND_MAX_MEMBERS < POLICY_MAX_RAILS && BORROW_MAX_LENDERS < POLICY_MAX_RAILS,
	       "every rail has its counts");

/* The active flows that leave through @nic, but for those of @steer's own device. */
static uint32_t nic_others(const struct steer *steer, const struct device *nic)
{
	uint32_t n = 0;

	vec_for_each(device, &steer->device->agent->devices)
		for (uint8_t rail = 0; *device != steer->device && rail < POLICY_MAX_RAILS; rail++)
			if (nic == (rail ? borrow_lender((*device)->borrow, rail) : *device))
				n += (*device)->steer->rails.nr_flows[rail];
	return n;
}

void steer_rails_begin(struct steer *steer)
{
	struct policy_rails *rails = &steer->rails;

	rails->bonded = steer->device->nic.bond.ifindex;
	for (uint8_t rail = 0; rail < POLICY_MAX_RAILS; rail++) {
		const struct device *nic =
			rail ? borrow_lender(steer->device->borrow, rail) : steer->device;

		rails->nr_flows[rail] = 0;
		rails->nr_others[rail] = nic ? nic_others(steer, nic) : 0;
	}
}

static void peers_read_plans(struct steer *steer)
{
	vec_for_each(peer, &steer->peers)
		peer->rail.keeps_rail = false;
	vec_for_each(job, &steer->device->agent->jobs) {
		vec_for_each(slot, &(*job)->slots) {
			struct steer_peer *peer = slot->device == steer->device ?
							  steer_find_peer(steer, &slot->peer) :
							  NULL;

			if (peer && slot->meets_again && !(*job)->open_ended)
				peer->rail.keeps_rail = true;
		}
	}
}

/* Asks as many other NICs as could take a flow. One that cannot reach the peer does not count. */
static void peer_borrow(struct steer *steer, const struct steer_peer *peer)
{
	bool suffers = rail_peer_suffers(&steer->rails, &peer->view, &peer->rail);
	struct borrow *borrow = steer->device->borrow;
	uint32_t nr_wanted = MAX(steer->rails.nr_flows[0], 2) - 1;

	for (uint8_t rail = 1; rail < POLICY_MAX_RAILS; rail++)
		if (peer->rail.in_use >> rail & 1 && borrow_lender(borrow, rail))
			borrow_want(borrow, &peer->addr, borrow_lender(borrow, rail));
	if (!suffers && !rail_is_crowded(&steer->host, &steer->rails, &peer->rail, 0, 0))
		return;
	vec_for_each(other, &steer->device->agent->devices)
		if (nr_wanted && borrow_is_possible(borrow, *other) &&
		    (suffers || rail_is_crowded(&steer->host, &steer->rails, &peer->rail, 0,
						nic_others(steer, *other))))
			nr_wanted -= borrow_want(borrow, &peer->addr, *other);
}

void steer_rails_update(struct steer *steer)
{
	if (steer->device->agent->config.nr_devs < 2 || steer->rails.bonded)
		return;
	peers_read_plans(steer);
	vec_for_each(peer, &steer->peers)
		if (!peer->view.pinned)
			peer_borrow(steer, peer);
	borrow_expire(steer->device->borrow);
}
