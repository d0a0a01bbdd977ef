// SPDX-License-Identifier: GPL-2.0-only
#include <linux/capability.h>
#include <linux/sizes.h>
#include <linux/sysfs.h>

#include "device.h"
#include "hook.h"
#include "netfilter.h"
#include "rules.h"
#include "sysfs.h"

#define ROCEMP_MAX_TIMEOUT_US (60 * USEC_PER_SEC)

struct rocemp_attribute {
	struct kobj_attribute kattr;
	size_t offset; /* in struct rocemp_tunables or struct rocemp_counters */
	u32 min, max;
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
	u32 *field = rocemp_tunable_field(kobj, kattr);
	struct rocemp_dev *dev = to_rocemp_dev(kobj);
	u32 value;
	int err;

	if (!capable(CAP_NET_ADMIN))
		return -EPERM;
	err = kstrtou32(buf, 10, &value);
	if (err)
		return err;
	if (value < attr->min || value > attr->max)
		return -ERANGE;

	if (field == &dev->tunables.reorder && value) {
		err = rocemp_netfilter_start(dev_net(dev->ndev));
		if (err)
			return err;
	}
	WRITE_ONCE(*field, value);
	if (field == &dev->tunables.max_held_bytes)
		rocemp_dev_limit_changed(dev);
	if (!value)
		rocemp_dev_settle(dev);
	return len;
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

static ssize_t held_bytes_show(struct kobject *kobj, struct kobj_attribute *kattr, char *buf)
{
	return sysfs_emit(buf, "%lld\n",
			  percpu_counter_sum_positive(&to_rocemp_dev(kobj)->held_bytes));
}

static ssize_t hook_misses_show(struct kobject *kobj, struct kobj_attribute *kattr, char *buf)
{
	return sysfs_emit(buf, "%lu\n", rocemp_hook_misses());
}

#define ROCEMP_ATTR(...) (&(struct rocemp_attribute){ __VA_ARGS__ }.kattr.attr)
#define ROCEMP_TUNABLE(name, min, max)                                             \
	ROCEMP_ATTR(__ATTR(name, 0644, rocemp_tunable_show, rocemp_tunable_store), \
		    offsetof(struct rocemp_tunables, name), min, max)
#define ROCEMP_COUNTER(name)                                       \
	ROCEMP_ATTR(__ATTR(name, 0444, rocemp_counter_show, NULL), \
		    offsetof(struct rocemp_counters, name))
#define ROCEMP_GAUGE(name) ROCEMP_ATTR(__ATTR_RO(name))

static struct attribute *rocemp_tunable_attrs[] = {
	ROCEMP_TUNABLE(enabled, 0, 1),
	ROCEMP_TUNABLE(max_qps, 1, SZ_16M),
	ROCEMP_TUNABLE(max_held_bytes, 0, SZ_1G),
	ROCEMP_TUNABLE(hold_timeout_us, 1, ROCEMP_MAX_TIMEOUT_US),
	ROCEMP_TUNABLE(reorder, 0, 1),
	ROCEMP_TUNABLE(reorder_timeout_us, 1, ROCEMP_MAX_TIMEOUT_US),
	NULL,
};

static struct attribute *rocemp_counter_attrs[] = {
	ROCEMP_GAUGE(qps),
	ROCEMP_GAUGE(rules),
	ROCEMP_GAUGE(held_bytes),
	ROCEMP_GAUGE(hook_misses),
	ROCEMP_COUNTER(steered),
	ROCEMP_COUNTER(unsteered_disabled),
	ROCEMP_COUNTER(unsteered_no_rule),
	ROCEMP_COUNTER(unsteered_not_rocev2),
	ROCEMP_COUNTER(unsteered_max_qps),
	ROCEMP_COUNTER(unsteered_no_memory),
	ROCEMP_COUNTER(connect_errors),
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
