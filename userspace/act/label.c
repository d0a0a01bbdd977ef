// SPDX-License-Identifier: GPL-2.0-only
/* The module gives each QP its port as it connects, so a live QP never moves. */
#include "act/label_module.h"

struct label {
	struct actuator act;
	struct module *mod;
	struct nic nic;
};

static struct label *label_of(struct actuator *act)
{
	return container_of(act, struct label, act);
}

static struct actuator *label_open(const struct actuator_config *config, struct error *err)
{
	struct module *mod = module_open(config, err);
	struct label *label;

	if (!mod)
		return NULL;
	label = xcalloc(1, sizeof(*label));
	*label = (struct label){ .act.ops = &label_actuator, .mod = mod, .nic = *config->nic };
	return &label->act;
}

static void label_close(struct actuator *act, bool keep)
{
	struct label *label = label_of(act);
	struct error ignored;

	/* If the module or the NIC has gone, so have the rules. */
	if (!keep)
		module_apply(label->mod, NULL, 0, &ignored);
	module_close(label->mod);
	free(label);
}

static int label_apply(struct actuator *act, const struct rule *rules, size_t n, struct error *err)
{
	return module_apply(label_of(act)->mod, rules, n, err);
}

static int label_list(struct actuator *act, struct qp_list *qps, struct error *err)
{
	return module_list(label_of(act)->mod, qps, err);
}

static int label_counters(struct actuator *act, json_t *out, struct error *err)
{
	return module_counters(&label_of(act)->nic, out, err);
}

static int label_tunables(struct actuator *act, json_t *out, struct error *err)
{
	return module_tunables(&label_of(act)->nic, out, err);
}

static int label_tune(struct actuator *act, const char *name, uint64_t value, struct error *err)
{
	return module_tune(&label_of(act)->nic, name, value, err);
}

const struct actuator_ops label_actuator = {
	.name = "label",
	.open = label_open,
	.close = label_close,
	.apply = label_apply,
	.list = label_list,
	.counters = label_counters,
	.tunables = label_tunables,
	.tune = label_tune,
};
