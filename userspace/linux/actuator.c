// SPDX-License-Identifier: GPL-2.0-only
/* Chooses the actuator of a NIC, and opens it as the only one there. */
#include "actuators/actuators.h"
#include "actuators/label/module.h"
#include "linux/io.h"
#include "linux/sys/host.h"
#include "linux/sys/netns.h"

bool linux_is_switched_off(struct io *io, const struct nic *nic)
{
	return switch_is_off(linux_of(io)->run_dir, nic->name);
}

static void log_leftover(const struct actuator_config *config, struct error *err)
{
	error_prefix(err, "cannot remove what an earlier agent left in force: ");
	if (config->log)
		config->log(config->context, err->text);
}

/* A failure is only logged, because an agent that refused to start would leave them there too. */
static void clear_others(const struct actuator_ops *ops, const struct actuator_config *config)
{
	const struct nic *nic = config->nic;
	struct error err;

	if (ops != &label_actuator && label_clear(nic, &err) < 0)
		log_leftover(config, &err);
	if (ops != &packet_actuator && packet_clear(nic, &err) < 0)
		log_leftover(config, &err);
	/*
	 * A lease carries sprays over a restart of the packet actuator. The sysfs switch has none.
	 */
	if ((ops != &packet_actuator || module_count(nic, "reorder")) &&
	    reorder_clear(nic, &err) < 0)
		log_leftover(config, &err);
}

/* It removes what the others left in force, and starts switched off if that was last recorded. */
struct actuator *linux_actuator_open(struct io *io, const struct actuator_ops *ops,
				     const struct actuator_config *config, struct error *err)
{
	NETNS_SCOPE(config->nic->netns);
	struct actuator_config whole = *config;
	struct actuator *act;

	whole.run_dir = linux_of(io)->run_dir;
	whole.loop = linux_of(io)->loop;
	whole.with_library = linux_of(io)->actuator_is_auto;
	act = ops->open(&whole, err);
	if (!act)
		return NULL;
	if (linux_is_switched_off(io, config->nic) && ops->tune(act, "enabled", 0, err)) {
		ops->close(act, false);
		return NULL;
	}
	clear_others(ops, config);
	return act;
}

static bool needs_library(const struct nic *nic)
{
	return nic_port_source(nic) == PORT_FROM_LIBRARY;
}

const struct actuator_ops *linux_actuator_choose(struct io *io, const struct nic *nic,
						 const char *name, struct error *err)
{
	static const struct actuator_ops *const all[] = { &label_actuator, &packet_actuator,
							  &verbs_actuator };
	bool is_auto = !strcmp(name, "auto");

	linux_of(io)->actuator_is_auto = is_auto;
	if (is_auto && !nic->offloaded)
		return &packet_actuator;
	/* If the kernel rejects the module, tracing and probing must go on. */
	if (is_auto)
		return host_has_module() && !needs_library(nic) ? &label_actuator : &verbs_actuator;
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		if (!strcmp(name, all[i]->name))
			return all[i];
	error_set(err, "unknown actuator '%.64s'; choose from auto, label, packet, verbs", name);
	return NULL;
}

int linux_actuator_check(struct io *io, const struct nic *nic, const struct actuator_ops *ops,
			 struct error *why)
{
	if (ops != &packet_actuator && nic_check_label(nic, why))
		return -1;
	if (ops == &label_actuator && nic_ignores_labels(nic))
		return nic_check_driver(nic, why);
	if (ops != &verbs_actuator || !linux_of(io)->actuator_is_auto || needs_library(nic))
		return 0;
	if (host_has_module())
		error_set(why, "the rocemp module came after the agent; restart the agent");
	else
		host_explain_no_module(why);
	return error_prefix(why, "only programs under 'rocemp run' can be steered on %s, as ",
			    nic->name);
}
