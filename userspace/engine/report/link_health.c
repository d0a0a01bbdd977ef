// SPDX-License-Identifier: GPL-2.0-only
/* Matches the links that probes have judged with the rows of "link show". */
#include "engine/report/views.h"
#include "engine/state/naming.h"

void link_add_names(json_t *row, const struct engine *engine, const struct device *device,
		    const struct addr *before, const struct link_key *key)
{
	struct hop_name from = engine_hop_name(engine, device, &(struct link_key){ .to = *before });
	struct hop_name to = engine_hop_name(engine, device, key);

	json_object_set_new(row, "from_name",
			    addr_is_none(before) ? json_null() : json_string(from.node));
	json_object_set_new(row, "to_name", json_string(to.node));
	json_object_set_new(row, "to_port", *to.port ? json_string(to.port) : json_null());
}

static json_t *link_fields(const struct link_health *link, uint64_t now_ns)
{
	json_t *fields = json_pack("{ss sb}", "state", health_state_name(link->state), "ambiguous",
				   link->ambiguous);
	struct error detail = health_link_detail(link, now_ns);

	json_set_count(fields, "delay_us", link->delay_ns / NSEC_PER_USEC);
	json_object_set_new(fields, "loss_small", json_real(link->loss_small));
	json_object_set_new(fields, "loss_large", json_real(link->loss_large));
	json_object_set_new(fields, "speed", json_real(link->speed));
	json_set_count(fields, "outages", link->outages);
	json_object_set_new(fields, "held_seconds",
			    json_real(health_link_held_seconds(link, now_ns)));
	json_object_set_new(fields, "detail",
			    *detail.text ? json_string(detail.text) : json_null());
	return fields;
}

static const struct addr *link_from(const struct device *device, const struct link_health *link)
{
	return link->role == LINK_LOCAL ? device_addr(device, &link->key.to) : &link->key.from;
}

/* Finds the row of a link by both addresses, or by its far end's where that is unique. */
struct row_index {
	struct intern keys;
	VEC(size_t) rows; /* for each key; SIZE_MAX if several have it */
	VEC(enum health_state) states; /* for each row */
};

static void index_add(struct row_index *index, const struct link_key *key, size_t row)
{
	uint32_t id = intern_add(&index->keys, key);

	if (id == index->rows.n)
		*vec_push(&index->rows) = row;
	else
		index->rows.at[id] = SIZE_MAX;
}

static size_t index_find(const struct row_index *index, const struct link_key *key)
{
	uint32_t id = intern_find(&index->keys, key);

	if (id == INTERN_NONE)
		id = intern_find(&index->keys, &(struct link_key){ .to = key->to });
	return id < index->rows.n ? index->rows.at[id] : SIZE_MAX;
}

/* For a link that is not in the learned tree's list, as no host's is. */
static json_t *link_own_row(const struct device *device, const struct link_health *link)
{
	const struct addr *from = link_from(device, link);
	json_t *row = link_fields(link, device_now_ns(device));

	json_object_set_new(row, "from", addr_is_none(from) ? json_null() : addr_json(from));
	json_object_set_new(row, "to", addr_json(&link->key.to));
	link_add_names(row, device->engine, device, link->role == LINK_LOCAL ? from : &link->before,
		       &link->key);
	json_object_set_new(row, "dev", json_string(device->nic.name));
	if (link->key.member)
		json_object_set_new(row, "member", json_integer(link->key.member - 1));
	if (link->role != LINK_FABRIC)
		json_object_update_new(
			row,
			json_pack("{si ss ss}", "level", 0, "direction",
				  link->role == LINK_LOCAL ? "up" : "down",
				  link->role == LINK_LOCAL ? "from_switch" : "to_switch", "host"));
	return row;
}

/* A link that was dead before this agent could trace it has no address, unless one is remembered.
 */
static json_t *untraced_row(const struct device *device, const struct paths *paths,
			    const struct error *why)
{
	json_t *row = link_fields(&(struct link_health){ .state = HEALTH_DEAD, .speed = 1 }, 0);
	const struct link_key key = { paths->silent.from, .to = paths->silent.to };

	json_object_set_new(row, "from",
			    addr_is_none(&key.from) ? json_null() : addr_json(&key.from));
	json_object_set_new(row, "to", addr_is_none(&key.to) ? json_null() : addr_json(&key.to));
	link_add_names(row, device->engine, device, &key.from, &key);
	if (addr_is_none(&key.to))
		json_object_set_new(row, "to_name", json_null());
	json_object_set_new(row, "dev", json_string(device->nic.name));
	json_object_set_new(row, "detail", json_string(why->text));
	return row;
}

static void device_links(const struct device *device, struct row_index *index, json_t *rows)
{
	struct link_health link;
	struct error why;

	device_for_each_peer(peer, device) {
		if (peer_check_untraced(peer, &why)) {
			json_array_append_new(rows,
					      untraced_row(device, &peer->trace->paths, &why));
			break;
		}
	}
	for (uint32_t next = 0; health_link_next(device->health, &next, &link);) {
		size_t row = link.role == LINK_FABRIC ? index_find(index, &link.key) : SIZE_MAX;

		if (row >= index->states.n) {
			if (link.state > HEALTH_OK)
				json_array_append_new(rows, link_own_row(device, &link));
		} else if (link.state > index->states.at[row] ||
			   !json_object_get(json_array_get(rows, row), "dev")) {
			index->states.at[row] = link.state;
			json_object_set_new(json_array_get(rows, row), "dev",
					    json_string(device->nic.name));
			json_object_update_new(json_array_get(rows, row),
					       link_fields(&link, device_now_ns(device)));
		}
	}
}

/* With --dev, only the links that the device probes are of interest. */
static void rows_keep_probed(json_t *rows)
{
	json_t *kept = json_array(), *row;
	size_t i;

	json_array_foreach(rows, i, row)
		if (json_object_get(row, "dev"))
			json_array_append(kept, row);
	json_array_clear(rows);
	json_array_extend(rows, kept);
	json_decref(kept);
}

void links_add_health(const struct request *request, json_t *rows)
{
	struct row_index index = { .keys = INTERN_INIT(struct link_key) };
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		struct link_key key = {};

		addr_from_json(&key.to, json_object_get(row, "to"));
		index_add(&index, &key, i);
		if (addr_from_json(&key.from, json_object_get(row, "from")))
			index_add(&index, &key, i);
		*vec_push(&index.states) = HEALTH_UNKNOWN;
		json_object_update_new(row, link_fields(&(struct link_health){ .speed = 1 }, 0));
	}
	vec_for_each(device, &request->engine->devices)
		if (request_wants_device(request, *device))
			device_links(*device, &index, rows);
	if (request_dev(request))
		rows_keep_probed(rows);
	intern_free(&index.keys);
	vec_free(&index.rows);
	vec_free(&index.states);
}
