// SPDX-License-Identifier: GPL-2.0-only
/* The map holds two tables. New rules go into the idle one, and one store puts them in force. */
#include <errno.h>

#include "act/packet.h"
#include "model/roce.h"

_Static_assert(RULE_MAX_PORTS == PACKET_MAX_PORTS && RULES_MAX == PACKET_MAX_RULES,
	       "the maps must hold what the interface promises");

int packet_check_ports(const struct addr *peer, const uint16_t *ports, uint32_t n,
		       struct error *err)
{
	if (!n || n > RULE_MAX_PORTS)
		return error_set(err, "%s has %u ports; give it 1 to %d", addr_str(peer), n,
				 RULE_MAX_PORTS);
	for (uint32_t i = 0; i < n; i++) {
		if (ports[i] < ROCE_PORT_MIN)
			return error_set(err, "port %u for %s is too low; use %d to 65535", ports[i],
					 addr_str(peer), ROCE_PORT_MIN);
	}
	return 0;
}

static void table_clear(struct packet *pk, uint32_t table)
{
	size_t kept = 0;

	vec_for_each(key, &pk->rules) {
		if (key->table == table)
			bpf_map_delete_elem(packet_map(pk, rules), key);
		else
			pk->rules.at[kept++] = *key;
	}
	pk->rules.n = kept;
}

void packet_rules_adopt(struct packet *pk)
{
	struct packet_rule_key key;

	packet_map_for_each(packet_map(pk, rules), &key)
		*vec_push(&pk->rules) = key;
	/* An agent may have been killed while it filled or cleared the idle table. */
	table_clear(pk, !pk->state->table);
}

static int table_add(struct packet *pk, uint32_t table, const struct rule *rule, struct error *err)
{
	size_t size = rule->nr_ports * sizeof(*rule->ports);
	struct packet_rule_key key = { .table = !table };
	int fd = packet_map(pk, rules);
	struct packet_rule value;

	if (packet_check_ports(&rule->peer, rule->ports, rule->nr_ports, err))
		return -1;
	memcpy(key.peer, &rule->peer, sizeof(key.peer));
	/* A rule that is unchanged keeps its id and its claims, so none of its flows moves. */
	if (bpf_map_lookup_elem_flags(fd, &key, &value, BPF_F_LOCK) ||
	    value.nr_ports != rule->nr_ports || memcmp(value.ports, rule->ports, size) != 0) {
		value = (struct packet_rule){ .nr_ports = rule->nr_ports };
		value.id = ++pk->state->last_rule_id ?: ++pk->state->last_rule_id;
		memcpy(value.ports, rule->ports, size);
	}
	key.table = table;
	if (!bpf_map_update_elem(fd, &key, &value, BPF_NOEXIST)) {
		*vec_push(&pk->rules) = key;
		return 0;
	}
	if (errno == EEXIST)
		return error_set(err, "%s has two rules; merge them", addr_str(&rule->peer));
	return error_set(err, "cannot store the rule for %s: %m", addr_str(&rule->peer));
}

int packet_rules_apply(struct packet *pk, const struct rule *rules, size_t n, struct error *err)
{
	uint32_t table = !pk->state->table;

	if (n > RULES_MAX)
		return error_set(err, "%zu rules are too many; the limit is %d", n, RULES_MAX);
	for (size_t i = 0; i < n; i++) {
		if (table_add(pk, table, &rules[i], err)) {
			table_clear(pk, table);
			return -1;
		}
	}
	pk->state->table = table;
	/* A flow that sees the new generation must see the new table. */
	__atomic_fetch_add(&pk->state->generation, 1, __ATOMIC_RELEASE);
	table_clear(pk, !table);
	return 0;
}
