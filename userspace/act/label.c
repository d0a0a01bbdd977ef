// SPDX-License-Identifier: GPL-2.0-only
/* The module gives each QP its port as it connects, so a live QP never moves. */
#include "act/label_module.h"

struct label {
	struct actuator act;
	struct module *mod;
	struct nic nic;

	/* What a module that is loaded again must be told. */
	uint16_t instance;
	json_t *tunables;
	VEC(struct rule) rules;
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
	label->instance = module_instance(mod);
	label->tunables = json_object();
	module_tunables(&label->nic, label->tunables, &(struct error){});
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
	json_decref(label->tunables);
	vec_free(&label->rules);
	free(label);
}

/* The tunables come first, because the off switch is among them. A new release may lack some. */
static int label_load(struct label *label, const struct rule *rules, size_t n, struct error *err)
{
	struct error ignored;
	const char *name;
	json_t *value;

	if (module_resolve(label->mod, err))
		return -1;
	if (label->instance != module_instance(label->mod))
		json_object_foreach(label->tunables, name, value)
			module_tune(&label->nic, name, json_integer_value(value), &ignored);
	if (module_apply(label->mod, rules, n, err))
		return -1;
	label->instance = module_instance(label->mod);
	return 0;
}

static int label_apply(struct actuator *act, const struct rule *rules, size_t n, struct error *err)
{
	struct label *label = label_of(act);

	if (label_load(label, rules, n, err))
		return -1;
	label->rules.n = 0;
	for (size_t i = 0; i < n; i++)
		*vec_push(&label->rules) = rules[i];
	return 0;
}

static int label_list(struct actuator *act, struct qp_list *qps, struct error *err)
{
	struct label *label = label_of(act);

	if (module_list(label->mod, qps, err))
		return -1;
	if (label->instance == module_instance(label->mod))
		return 0;
	return label_load(label, label->rules.at, label->rules.n, err);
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
	struct label *label = label_of(act);

	if (module_tune(&label->nic, name, value, err))
		return -1;
	json_object_set_new(label->tunables, name, json_integer((json_int_t)value));
	return 0;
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
