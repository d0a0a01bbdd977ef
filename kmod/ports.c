// SPDX-License-Identifier: GPL-2.0-only
#include <linux/slab.h>

#include "ports.h"

/* Compared as bytes, so it has no padding. */
struct rocemp_port_key {
	const struct rocemp_dev *dev;
	struct in6_addr peer;
	unsigned long number;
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

static bool rocemp_port_less(struct rb_node *a, const struct rb_node *b)
{
	return rocemp_port_compare(&rb_entry(a, struct rocemp_port, node)->key, b) < 0;
}

static struct rocemp_port *rocemp_port_find(const struct rocemp_port_key *key)
{
	return rb_entry_safe(rb_find(key, &rocemp_ports, rocemp_port_compare), struct rocemp_port,
			     node);
}

/* A port that a rule repeats deals its users round its places, first to last. */
static unsigned int rocemp_port_users_at(const struct rocemp_dev *dev,
					 const struct rocemp_rule *rule, unsigned int place)
{
	struct rocemp_port_key key = { dev, rule->peer, rule->ports[place] };
	const struct rocemp_port *port = rocemp_port_find(&key);
	unsigned int i, places = 1, later = 0;

	if (!port)
		return 0;
	for (i = 0; i < rule->nr_ports; i++) {
		if (i != place && rule->ports[i] == key.number) {
			places++;
			later += i > place;
		}
	}
	return (port->users + later) / places;
}

u16 rocemp_port_least_used(const struct rocemp_dev *dev, const struct rocemp_rule *rule)
{
	unsigned int i, best = 0, fewest = UINT_MAX;

	for (i = 0; i < rule->nr_ports && fewest; i++) {
		unsigned int users = rocemp_port_users_at(dev, rule, i);

		if (users < fewest) {
			fewest = users;
			best = i;
		}
	}
	return rule->ports[best];
}

struct rocemp_port *rocemp_port_get(const struct rocemp_dev *dev, const struct in6_addr *peer,
				    u16 number)
{
	struct rocemp_port_key key = { dev, *peer, number };
	struct rocemp_port *port = rocemp_port_find(&key);

	if (!port) {
		port = kzalloc(sizeof(*port), GFP_ATOMIC | __GFP_NOWARN);
		if (!port)
			return NULL;
		port->key = key;
		rb_add(&port->node, &rocemp_ports, rocemp_port_less);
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
