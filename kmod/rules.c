// SPDX-License-Identifier: GPL-2.0-only
#include <linux/slab.h>
#include <net/ipv6.h>

#include "rules.h"

/* A table never changes once it is in force, so readers walk its tree without a lock. */
struct rocemp_rules {
	struct rb_root root;
	unsigned int count;
	struct rcu_work free_work;
};

static int rocemp_rule_compare_key(const void *peer, const struct rb_node *node)
{
	return ipv6_addr_cmp(peer, &rb_entry(node, struct rocemp_rule, node)->peer);
}

static int rocemp_rule_compare(struct rb_node *a, const struct rb_node *b)
{
	return rocemp_rule_compare_key(&rb_entry(a, struct rocemp_rule, node)->peer, b);
}

static void rocemp_rules_free(struct rocemp_rules *rules)
{
	struct rocemp_rule *rule, *next;

	rbtree_postorder_for_each_entry_safe(rule, next, &rules->root, node)
		kfree(rule);
	kfree(rules);
}

static void rocemp_rules_free_work(struct work_struct *work)
{
	rocemp_rules_free(container_of(to_rcu_work(work), struct rocemp_rules, free_work));
}

void rocemp_rules_discard(struct rocemp_dev *dev)
{
	lockdep_assert_held(&rocemp_dev_mutex);
	if (dev->draft)
		rocemp_rules_free(dev->draft);
	dev->draft = NULL;
	dev->draft_owner = 0;
}

int rocemp_rules_begin(struct rocemp_dev *dev, u32 owner)
{
	rocemp_rules_discard(dev);
	dev->draft = kzalloc(sizeof(*dev->draft), GFP_KERNEL);
	if (!dev->draft)
		return -ENOMEM;
	INIT_RCU_WORK(&dev->draft->free_work, rocemp_rules_free_work);
	dev->draft_owner = owner;
	return 0;
}

int rocemp_rules_add(struct rocemp_dev *dev, const struct in6_addr *peer, const u16 *ports,
		     unsigned int nr_ports)
{
	struct rocemp_rule *rule;

	lockdep_assert_held(&rocemp_dev_mutex);
	if (dev->draft->count == ROCEMP_MAX_RULES)
		return -E2BIG;
	rule = kmalloc(struct_size(rule, ports, nr_ports), GFP_KERNEL);
	if (!rule)
		return -ENOMEM;
	rule->peer = *peer;
	rule->nr_ports = nr_ports;
	memcpy(rule->ports, ports, flex_array_size(rule, ports, nr_ports));

	if (rb_find_add(&rule->node, &dev->draft->root, rocemp_rule_compare)) {
		kfree(rule);
		return -EEXIST;
	}
	dev->draft->count++;
	return 0;
}

void rocemp_rules_commit(struct rocemp_dev *dev)
{
	struct rocemp_rules *old;

	old = rcu_replace_pointer(dev->rules, dev->draft, lockdep_is_held(&rocemp_dev_mutex));
	dev->draft = NULL;
	dev->draft_owner = 0;
	if (old)
		queue_rcu_work(rocemp_wq, &old->free_work);
}

const struct rocemp_rule *rocemp_rules_find(const struct rocemp_dev *dev,
					    const struct in6_addr *peer)
{
	const struct rocemp_rules *rules = rcu_dereference(dev->rules);

	if (!rules)
		return NULL;
	return rb_entry_safe(rb_find(peer, &rules->root, rocemp_rule_compare_key),
			     struct rocemp_rule, node);
}

unsigned int rocemp_rules_count(const struct rocemp_dev *dev)
{
	const struct rocemp_rules *rules;
	unsigned int count;

	rcu_read_lock();
	rules = rcu_dereference(dev->rules);
	count = rules ? rules->count : 0;
	rcu_read_unlock();
	return count;
}
