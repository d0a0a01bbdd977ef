// SPDX-License-Identifier: GPL-2.0-only
/* Keeps the memory of a device's buffered packets, in both directions, under max_held_bytes. */
#include "budget.h"

/* CPUs share nothing until they have each moved this much, or three quarters are in use. */
static s32 rocemp_budget_batch(const struct rocemp_dev *dev)
{
	return READ_ONCE(dev->tunables.max_held_bytes) / 4 / num_online_cpus();
}

bool rocemp_budget_charge(struct rocemp_dev *dev, const struct sk_buff *skb)
{
	s64 room = (s64)READ_ONCE(dev->tunables.max_held_bytes) - skb->truesize;
	s32 batch = rocemp_budget_batch(dev);

	if (__percpu_counter_compare(&dev->held_bytes, room, batch) > 0)
		return false;
	percpu_counter_add_batch(&dev->held_bytes, skb->truesize, batch);
	return true;
}

void rocemp_budget_uncharge(struct rocemp_dev *dev, const struct sk_buff *skb)
{
	percpu_counter_add_batch(&dev->held_bytes, -(s64)skb->truesize, rocemp_budget_batch(dev));
}

static void rocemp_budget_sync_cpu(void *held_bytes)
{
	percpu_counter_sync(held_bytes);
}

/* Counts that the CPUs kept under a larger batch could exceed the new limit for ever. */
void rocemp_budget_resize(struct rocemp_dev *dev)
{
	on_each_cpu(rocemp_budget_sync_cpu, &dev->held_bytes, true);
}
