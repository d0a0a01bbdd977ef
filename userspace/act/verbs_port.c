// SPDX-License-Identifier: GPL-2.0-only
/* Which of a rule's ports the next QP takes. */
#include <search.h>

#include "act/verbs.h"

struct port_users {
	struct addr peer;
	uint16_t port;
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

static int users_compare(const void *left, const void *right)
{
	const struct port_users *a = left, *b = right;

	return COMPARE(a->port, b->port) ?: addr_compare(&a->peer, &b->peer);
}

static struct port_users *users_find(const struct verbs *verbs, const struct addr *peer,
				     uint16_t port)
{
	struct port_users **found =
		tfind(&(struct port_users){ *peer, port, 0 }, &verbs->port_users, users_compare);

	return found ? *found : NULL;
}

void verbs_port_count(struct verbs_qp *qp, uint16_t port)
{
	struct verbs *verbs = qp->client->verbs;
	struct port_users *users;

	if (port == qp->counted)
		return;
	users = users_find(verbs, &qp->report.peer, qp->counted);
	if (users && !--users->n) {
		tdelete(users, &verbs->port_users, users_compare);
		free(users);
	}
	qp->counted = port;
	if (!port)
		return;
	users = users_find(verbs, &qp->report.peer, port);
	if (!users) {
		users = xcalloc(1, sizeof(*users));
		*users = (struct port_users){ qp->report.peer, port, 0 };
		xtsearch(users, &verbs->port_users, users_compare);
	}
	users->n++;
}

/* A port that the rule repeats deals its users round its places, first to last. */
static uint32_t users_at(const struct verbs *verbs, const struct rule *rule, uint32_t place)
{
	const struct port_users *users = users_find(verbs, &rule->peer, rule->ports[place]);
	uint32_t places = 1, later = 0;

	if (!users)
		return 0;
	for (uint32_t i = 0; i < rule->nr_ports; i++) {
		places += i != place && rule->ports[i] == users->port;
		later += i > place && rule->ports[i] == users->port;
	}
	return (users->n + later) / places;
}

uint16_t verbs_port_least_used(const struct verbs *verbs, const struct rule *rule,
			       uint16_t favourite)
{
	uint32_t fewest = UINT32_MAX;
	uint16_t best = 0;

	for (uint32_t i = 0; i < rule->nr_ports; i++) {
		uint32_t users = users_at(verbs, rule, i);

		if (users < fewest || (users == fewest && rule->ports[i] == favourite)) {
			fewest = users;
			best = rule->ports[i];
		}
	}
	return best;
}
