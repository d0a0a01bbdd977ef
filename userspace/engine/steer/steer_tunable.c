// SPDX-License-Identifier: GPL-2.0-only
#include "engine/steer/steer_private.h"
#include "base/number.h"

#define TUNABLE(name, field, min, initial, max)                        \
	{                                                              \
		name, offsetof(struct steer, field), min, initial, max \
	}

static const struct steer_tunable {
	const char *name;
	size_t offset;
	uint64_t min, initial, max;
} tunables[] = {
	TUNABLE("move_queue_packets", host.config.queue_packets, 1, POLICY_QUEUE_PACKETS, 1000000),
	TUNABLE("move_patience_percent", host.config.patience_percent, 1, 100, 100000),
	TUNABLE("flowlet_random", host.config.flowlet_random, 0, 0, 1),
	TUNABLE("outage_spray", host.config.outage_spray, 0, 1, 1),
	TUNABLE("spray_wait_packets", reorder_wait_packets, 0, 512, 1000000),
};

static uint64_t *tunable_at(const struct steer *steer, const struct steer_tunable *tunable)
{
	return (uint64_t *)((char *)steer + tunable->offset);
}

static int set_policy(struct steer *steer, const char *name, struct error *err)
{
	const struct policy *policy = policy_find(name, err);
	const struct actuator_ops *ops = steer->ops;

	if (!policy)
		return -1;
	if (policy->judge && !ops->move)
		return error_set(err,
				 "%s: the %s actuator cannot move a live QP; use policy static",
				 steer->device->nic.name, ops->name);
	if (policy->needs_draws && !ops->spread)
		return error_set(err, "%s: the %s actuator sees no packets; use policy adaptive",
				 steer->device->nic.name, ops->name);
	steer->policy = policy;
	return 0;
}

int steer_tunables_reset(struct steer *steer, const char *policy, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(tunables); i++)
		*tunable_at(steer, &tunables[i]) = tunables[i].initial;
	return set_policy(steer, policy ?: steer->ops->move ? "adaptive" : "static", err);
}

void steer_tunables(const struct steer *steer, json_t *out)
{
	json_object_set_new(out, "policy", json_string(steer->policy->name));
	for (size_t i = 0; i < ARRAY_SIZE(tunables); i++)
		json_object_set_new(out, tunables[i].name,
				    json_integer((json_int_t)*tunable_at(steer, &tunables[i])));
}

int steer_tune(struct steer *steer, const char *name, const char *text, struct error *err)
{
	int ret = strcmp(name, "policy") ? 1 : set_policy(steer, text, err);

	for (const struct steer_tunable *t = tunables; t < tunables + ARRAY_SIZE(tunables); t++) {
		uint64_t value;

		if (strcmp(name, t->name) != 0)
			continue;
		ret = number_parse(&value, text, t->min, t->max, name, err);
		if (!ret)
			*tunable_at(steer, t) = value;
	}
	if (!ret)
		steer_run(steer, true);
	return ret;
}
