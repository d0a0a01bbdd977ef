// SPDX-License-Identifier: GPL-2.0-only
#include <linux/capability.h>
#include <linux/sizes.h>
#include <linux/sysfs.h>

#include "budget.h"
#include "hook.h"
#include "mlx5_hook.h"
#include "netfilter.h"
#include "order.h"
#include "rules.h"
#include "sysfs.h"

#define ROCEMP_MAX_TIMEOUT_US (60 * USEC_PER_SEC)

struct rocemp_attribute {
	struct kobj_attribute kattr;
	size_t offset; /* in struct rocemp_tunables or struct rocemp_counters */
	u32 min, max;
	int (*set)(struct rocemp_dev *dev, u32 value); /* NULL if storing the value is enough */
};

#define to_rocemp_dev(ptr) container_of(ptr, struct rocemp_dev, kobj)
#define to_rocemp_attribute(ptr) container_of(ptr, struct rocemp_attribute, kattr)

static u32 *rocemp_tunable_field(struct kobject *kobj, struct kobj_attribute *kattr)
{
	return (void *)&to_rocemp_dev(kobj)->tunables + to_rocemp_attribute(kattr)->offset;
}

static ssize_t rocemp_tunable_show(struct kobject *kobj, struct kobj_attribute *kattr, char *buf)
{
	return sysfs_emit(buf, "%u\n", READ_ONCE(*rocemp_tunable_field(kobj, kattr)));
}

static ssize_t rocemp_tunable_store(struct kobject *kobj, struct kobj_attribute *kattr,
				    const char *buf, size_t len)
{
	const struct rocemp_attribute *attr = to_rocemp_attribute(kattr);
	u32 value;
	int err;

	if (!capable(CAP_NET_ADMIN))
		return -EPERM;
	err = kstrtou32(buf, 10, &value);
	if (err)
		return err;
	if (value < attr->min || value > attr->max)
		return -ERANGE;

	if (attr->set)
		return attr->set(to_rocemp_dev(kobj), value) ?: len;
	WRITE_ONCE(*rocemp_tunable_field(kobj, kattr), value);
	return len;
}

static int rocemp_set_enabled(struct rocemp_dev *dev, u32 value)
{
	WRITE_ONCE(dev->tunables.enabled, value);
	if (!value)
		rocemp_order_settle(dev);
	return 0;
}

static ssize_t rocemp_counter_show(struct kobject *kobj, struct kobj_attribute *kattr, char *buf)
{
	unsigned long sum = 0;
	int cpu;

	for_each_possible_cpu(cpu) {
		const void *counters = per_cpu_ptr(to_rocemp_dev(kobj)->counters, cpu);
		const unsigned long *counter = counters + to_rocemp_attribute(kattr)->offset;

		sum += READ_ONCE(*counter);
	}
	return sysfs_emit(buf, "%lu\n", sum);
}

static ssize_t qps_show(struct kobject *kobj, struct kobj_attribute *kattr, char *buf)
{
	return sysfs_emit(buf, "%u\n", READ_ONCE(to_rocemp_dev(kobj)->nr_qps));
}

static ssize_t rules_show(struct kobject *kobj, struct kobj_attribute *kattr, char *buf)
{
	return sysfs_emit(buf, "%u\n", rocemp_rules_count(to_rocemp_dev(kobj)));
}

static ssize_t rules_lease_ms_show(struct kobject *kobj, struct kobj_attribute *kattr, char *buf)
{
	return sysfs_emit(buf, "%u\n", rocemp_rules_lease_ms(to_rocemp_dev(kobj)));
}

static ssize_t hook_misses_show(struct kobject *kobj, struct kobj_attribute *kattr, char *buf)
{
	return sysfs_emit(buf, "%lu\n", rocemp_hook_misses() + rocemp_mlx5_hook_misses());
}

#ifdef CONFIG_ROCEMP_ORDER
static int rocemp_set_max_held_bytes(struct rocemp_dev *dev, u32 value)
{
	WRITE_ONCE(dev->tunables.max_held_bytes, value);
	rocemp_budget_resize(dev);
	return 0;
}

static int rocemp_set_reorder(struct rocemp_dev *dev, u32 value)
{
	int err = value ? rocemp_netfilter_start(dev_net(dev->ndev)) : rocemp_order_lease(dev, 0);

	if (err)
		return err;
	WRITE_ONCE(dev->tunables.reorder, value);
	if (!value)
		rocemp_order_settle(dev);
	return 0;
}

static ssize_t held_bytes_show(struct kobject *kobj, struct kobj_attribute *kattr, char *buf)
{
	return sysfs_emit(buf, "%lld\n",
			  percpu_counter_sum_positive(&to_rocemp_dev(kobj)->held_bytes));
}

static ssize_t reorder_lease_ms_show(struct kobject *kobj, struct kobj_attribute *kattr, char *buf)
{
	return sysfs_emit(buf, "%u\n", rocemp_lease_left_ms(&to_rocemp_dev(kobj)->reorder_lease));
}
#endif

#define ROCEMP_ATTR(...) (&(struct rocemp_attribute){ __VA_ARGS__ }.kattr.attr)
#define ROCEMP_TUNABLE(name, min, max, set)                                        \
	ROCEMP_ATTR(__ATTR(name, 0644, rocemp_tunable_show, rocemp_tunable_store), \
		    offsetof(struct rocemp_tunables, name), min, max, set)
#define ROCEMP_COUNTER(name)                                       \
	ROCEMP_ATTR(__ATTR(name, 0444, rocemp_counter_show, NULL), \
		    offsetof(struct rocemp_counters, name))
#define ROCEMP_GAUGE(name) ROCEMP_ATTR(__ATTR_RO(name))

static struct attribute *rocemp_tunable_attrs[] = {
	ROCEMP_TUNABLE(enabled, 0, 1, rocemp_set_enabled),
	ROCEMP_TUNABLE(max_qps, 1, SZ_16M, NULL),
#ifdef CONFIG_ROCEMP_ORDER
	ROCEMP_TUNABLE(max_held_bytes, 0, SZ_1G, rocemp_set_max_held_bytes),
	ROCEMP_TUNABLE(hold_timeout_us, 1, ROCEMP_MAX_TIMEOUT_US, NULL),
	ROCEMP_TUNABLE(reorder, 0, 1, rocemp_set_reorder),
	ROCEMP_TUNABLE(reorder_timeout_us, 1, ROCEMP_MAX_TIMEOUT_US, NULL),
#endif
	NULL,
};

static struct attribute *rocemp_counter_attrs[] = {
	ROCEMP_GAUGE(qps),
	ROCEMP_GAUGE(rules),
	ROCEMP_GAUGE(rules_lease_ms),
	ROCEMP_GAUGE(hook_misses),
	ROCEMP_COUNTER(steered),
	ROCEMP_COUNTER(unsteered_disabled),
	ROCEMP_COUNTER(unsteered_no_rule),
	ROCEMP_COUNTER(unsteered_expired),
	ROCEMP_COUNTER(unsteered_not_rocev2),
	ROCEMP_COUNTER(unsteered_devx),
	ROCEMP_COUNTER(unsteered_max_qps),
	ROCEMP_COUNTER(unsteered_no_memory),
	ROCEMP_COUNTER(connect_errors),
	ROCEMP_COUNTER(moved),
#ifdef CONFIG_ROCEMP_ORDER
	ROCEMP_GAUGE(held_bytes),
	ROCEMP_GAUGE(reorder_lease_ms),
	ROCEMP_COUNTER(hold_packets),
	ROCEMP_COUNTER(hold_moves),
	ROCEMP_COUNTER(hold_timeouts),
	ROCEMP_COUNTER(hold_overflows),
	ROCEMP_COUNTER(hold_retransmits),
	ROCEMP_COUNTER(hold_cancels),
	ROCEMP_COUNTER(hold_unknown_qp),
	ROCEMP_COUNTER(hold_malformed),
	ROCEMP_COUNTER(reorder_packets),
	ROCEMP_COUNTER(reorder_timeouts),
	ROCEMP_COUNTER(reorder_overflows),
	ROCEMP_COUNTER(reorder_unknown_qp),
#endif
	NULL,
};

static const struct attribute_group rocemp_tunable_group = {
	.attrs = rocemp_tunable_attrs,
};

static const struct attribute_group rocemp_counter_group = {
	.name = "counters",
	.attrs = rocemp_counter_attrs,
};

static const struct attribute_group *rocemp_groups[] = {
	&rocemp_tunable_group,
	&rocemp_counter_group,
	NULL,
};

const struct kobj_type rocemp_sysfs_type = {
	.release = rocemp_dev_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = rocemp_groups,
};
