// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which of a rule's ports the next QP takes. Receivers are counted apart from senders, so that each
 * sort takes the ports in the rule's order.
 */
#include <search.h>

#include "actuators/verbs/verbs.h"

struct port_users {
	struct addr peer;
	uint16_t port;
	bool receivers;
	uint32_t n;
};

int verbs_rule_compare(const void *a, const void *b)
{
	return addr_compare(&((const struct rule *)a)->peer, &((const struct rule *)b)->peer);
}

const struct rule *verbs_rule_find(const struct rule *rules, size_t n, const struct addr *peer)
{
	const struct rule key = { .peer = *peer };

	return n ? bsearch(&key, rules, n, sizeof(key), verbs_rule_compare) : NULL;
}

bool verbs_rule_has(const struct rule *rule, uint16_t port)
{
	for (uint32_t i = 0; i < rule->nr_ports; i++)
		if (rule->ports[i] == port)
			return true;
	return false;
}

static int users_compare(const void *left, const void *right)
{
	const struct port_users *a = left, *b = right;

	return COMPARE(a->port, b->port)		   ?:
		       COMPARE(a->receivers, b->receivers) ?:
							     addr_compare(&a->peer, &b->peer);
}

static struct port_users *users_find(const struct verbs_qp *qp, uint16_t port)
{
	const struct port_users key = { qp->report.peer, port, qp->report.receiver, 0 };
	struct port_users **found = tfind(&key, &qp->client->verbs->port_users, users_compare);

	return found ? *found : NULL;
}

void verbs_port_count(struct verbs_qp *qp, uint16_t port)
{
	struct verbs *verbs = qp->client->verbs;
	struct port_users *users;

	if (port == qp->counted)
		return;
	users = users_find(qp, qp->counted);
	if (users && !--users->n) {
		tdelete(users, &verbs->port_users, users_compare);
		free(users);
	}
	qp->counted = port;
	if (!port)
		return;
	users = users_find(qp, port);
	if (!users) {
		users = xcalloc(1, sizeof(*users));
		*users = (struct port_users){ qp->report.peer, port, qp->report.receiver, 0 };
		xtsearch(users, &verbs->port_users, users_compare);
	}
	users->n++;
}

/* If a port is listed k times, its QPs are divided among the k entries, first to last. */
static uint32_t users_at(const struct verbs_qp *qp, const struct rule *rule, uint32_t place)
{
	const struct port_users *users = users_find(qp, rule->ports[place]);
	uint32_t places = 1, later = 0;

	if (!users)
		return 0;
	for (uint32_t i = 0; i < rule->nr_ports; i++) {
		places += i != place && rule->ports[i] == users->port;
		later += i > place && rule->ports[i] == users->port;
	}
	return (users->n + later) / places;
}

uint16_t verbs_port_least_used(const struct verbs_qp *qp, const struct rule *rule,
			       uint16_t favourite)
{
	uint32_t fewest = UINT32_MAX;
	uint16_t best = 0;

	for (uint32_t i = 0; i < rule->nr_ports; i++) {
		uint32_t users = users_at(qp, rule, i);

		if (users < fewest || (users == fewest && rule->ports[i] == favourite)) {
			fewest = users;
			best = rule->ports[i];
		}
	}
	return best;
}
