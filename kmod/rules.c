// SPDX-License-Identifier: GPL-2.0-only
/*
 * A device's table of rules.
 *
 *	draft	 BEGIN makes it and ADD fills it. An error, another BEGIN or the closing of its
 *		 owner's socket discards it. COMMIT puts it in force, and frees the table before it.
 *	in force New QPs are steered by it. If it has a lease and that runs out, it has expired.
 *	expired	 It steers nothing. A renewal puts it in force again.
 */
#include <linux/slab.h>
#include <linux/sort.h>
#include <net/ipv6.h>

#include "rules.h"

/* Only the lease changes after the commit, so readers walk the tree without a lock. */
struct rocemp_rules {
	struct rb_root root;
	unsigned int count;
	bool leased;
	struct rocemp_lease lease;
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

static int rocemp_share_compare(const void *left, const void *right)
{
	const struct rocemp_share *a = left, *b = right;

	return a->port - b->port ?: a->position - b->position;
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
	unsigned int i;

	lockdep_assert_held(&rocemp_dev_mutex);
	if (dev->draft->count == ROCEMP_MAX_RULES)
		return -E2BIG;
	rule = kmalloc(struct_size(rule, shares, nr_ports), GFP_KERNEL);
	if (!rule)
		return -ENOMEM;
	rule->peer = *peer;
	rule->nr_shares = nr_ports;
	for (i = 0; i < nr_ports; i++)
		rule->shares[i] = (struct rocemp_share){ .port = ports[i], .position = i };
	sort(rule->shares, nr_ports, sizeof(*rule->shares), rocemp_share_compare, NULL);

	if (rb_find_add(&rule->node, &dev->draft->root, rocemp_rule_compare)) {
		kfree(rule);
		return -EEXIST;
	}
	dev->draft->count++;
	return 0;
}

static void rocemp_rules_install_draft(struct rocemp_dev *dev)
{
	struct rocemp_rules *old;

	old = rcu_replace_pointer(dev->rules, dev->draft, lockdep_is_held(&rocemp_dev_mutex));
	dev->draft = NULL;
	dev->draft_owner = 0;
	if (old)
		queue_rcu_work(rocemp_wq, &old->free_work);
}

void rocemp_rules_commit(struct rocemp_dev *dev, u32 lease_ms)
{
	dev->draft->leased = lease_ms;
	rocemp_lease_set(&dev->draft->lease, lease_ms);
	rocemp_rules_install_draft(dev);
}

void rocemp_rules_clear(struct rocemp_dev *dev)
{
	rocemp_rules_discard(dev);
	rocemp_rules_install_draft(dev);
}

void rocemp_rules_renew(struct rocemp_dev *dev, u32 lease_ms)
{
	struct rocemp_rules *rules =
		rcu_dereference_protected(dev->rules, lockdep_is_held(&rocemp_dev_mutex));

	if (rules && rules->leased)
		rocemp_lease_set(&rules->lease, lease_ms);
}

static bool rocemp_rules_expired(const struct rocemp_rules *rules)
{
	return rules->leased && !rocemp_lease_runs(&rules->lease);
}

const struct rocemp_rule *rocemp_rules_find(const struct rocemp_dev *dev,
					    const struct in6_addr *peer)
{
	const struct rocemp_rules *rules = rcu_dereference(dev->rules);
	struct rb_node *node = rules ? rb_find(peer, &rules->root, rocemp_rule_compare_key) : NULL;

	if (!node)
		return ERR_PTR(-ENOENT);
	if (rocemp_rules_expired(rules))
		return ERR_PTR(-ETIME);
	return rb_entry(node, struct rocemp_rule, node);
}

unsigned int rocemp_rules_count(const struct rocemp_dev *dev)
{
	const struct rocemp_rules *rules;
	unsigned int count;

	rcu_read_lock();
	rules = rcu_dereference(dev->rules);
	count = rules && !rocemp_rules_expired(rules) ? rules->count : 0;
	rcu_read_unlock();
	return count;
}

u32 rocemp_rules_lease_ms(const struct rocemp_dev *dev)
{
	const struct rocemp_rules *rules;
	u32 ms;

	rcu_read_lock();
	rules = rcu_dereference(dev->rules);
	ms = rules ? rocemp_lease_left_ms(&rules->lease) : 0;
	rcu_read_unlock();
	return ms;
}
