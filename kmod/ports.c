// SPDX-License-Identifier: GPL-2.0-only
#include <linux/slab.h>

#include "ports.h"

/* Keys are compared as bytes, so this has no padding. The field that differs most comes first. */
struct rocemp_port_key {
	u32 number;
	u32 role;
	struct in6_addr peer;
	const struct rocemp_dev *dev;
};

struct rocemp_port {
	struct rb_node node;
	struct rocemp_port_key key;
	unsigned int users;
};

static struct rb_root rocemp_ports;

static int rocemp_port_compare(const void *key, const struct rb_node *node)
{
	const struct rocemp_port *port = rb_entry(node, struct rocemp_port, node);

	return memcmp(key, &port->key, sizeof(port->key));
}

static int rocemp_port_order(struct rb_node *a, const struct rb_node *b)
{
	return rocemp_port_compare(&rb_entry(a, struct rocemp_port, node)->key, b);
}

static struct rocemp_port *rocemp_port_find(const struct rocemp_port_key *key)
{
	return rb_entry_safe(rb_find(key, &rocemp_ports, rocemp_port_compare), struct rocemp_port,
			     node);
}

static unsigned int rocemp_port_users(const struct rocemp_port_key *key)
{
	const struct rocemp_port *port = rocemp_port_find(key);

	return port ? port->users : 0;
}

/*
 * If a port is listed k times, its QPs are divided among the k entries, first to last. So with u
 * QPs on it, the entry whose turn comes next is number u % k, and that entry has u / k of them.
 */
u16 rocemp_port_least_used(const struct rocemp_dev *dev, const struct rocemp_rule *rule,
			   enum rocemp_role role)
{
	struct rocemp_port_key key = { .role = role, .peer = rule->peer, .dev = dev };
	const struct rocemp_share *share, *best = rule->shares;
	const struct rocemp_share *end = rule->shares + rule->nr_shares;
	unsigned int copies, fewest = UINT_MAX;

	for (share = rule->shares; share < end; share += copies) {
		const struct rocemp_share *next;
		unsigned int users;

		copies = 1;
		while (share + copies < end && share[copies].port == share->port)
			copies++;
		key.number = share->port;
		users = rocemp_port_users(&key);
		next = &share[users % copies];
		users /= copies;
		if (users < fewest || (users == fewest && next->position < best->position)) {
			fewest = users;
			best = next;
		}
	}
	return best->port;
}

struct rocemp_port *rocemp_port_get(const struct rocemp_dev *dev, const struct in6_addr *peer,
				    enum rocemp_role role, u16 number)
{
	struct rocemp_port_key key = { .number = number, .role = role, .peer = *peer, .dev = dev };
	struct rocemp_port *port = rocemp_port_find(&key);

	if (!port) {
		port = kzalloc(sizeof(*port), GFP_ATOMIC | __GFP_NOWARN);
		if (!port)
			return NULL;
		port->key = key;
		rb_find_add(&port->node, &rocemp_ports, rocemp_port_order);
	}
	port->users++;
	return port;
}

void rocemp_port_put(struct rocemp_port *port)
{
	if (--port->users)
		return;
	rb_erase(&port->node, &rocemp_ports);
	kfree(port);
}
