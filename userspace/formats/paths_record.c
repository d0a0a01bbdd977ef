// SPDX-License-Identifier: GPL-2.0-only
#include "formats/paths_record.h"

#include "base/text.h"
#include "base/util.h"
#include "model/nic.h"
#include "model/roce.h"

json_t *paths_pack(const struct paths *paths)
{
	json_t *list = json_array(), *members = paths->ends ? json_array() : NULL;
	json_t *speeds = paths->percents ? json_array() : NULL;

	for (uint32_t i = 0; i < paths->n; i++) {
		json_array_append_new(list, addrs_json(path_hops(paths, i), paths->nr_hops));
		if (members)
			json_array_append_new(members, json_pack("[ii]", paths->ends[i].near,
								 paths->ends[i].far));
		if (speeds)
			json_array_append_new(speeds, json_real(path_speed(paths, i)));
	}
	return json_pack("{so so* so* so* so* so*}", "paths", list, "members", members, "speeds",
			 speeds, "loose", paths->loose ? json_integer(paths->loose) : NULL,
			 "unseen", paths_are_partial(paths) ? json_real(paths->unseen) : NULL,
			 "draft", paths->draft ? json_true() : NULL);
}

static bool unpack_hops(const json_t *list, struct paths *paths)
{
	for (uint32_t i = 0; i < paths->n; i++) {
		const json_t *hops = json_array_get(list, i);

		if (!json_is_array(hops) || json_array_size(hops) != paths->nr_hops)
			return false;
		for (uint32_t hop = 0; hop < paths->nr_hops; hop++)
			if (!addr_from_json(&paths->hops[i * paths->nr_hops + hop],
					    json_array_get(hops, hop)))
				return false;
	}
	return true;
}

static bool unpack_ends(json_t *list, struct paths *paths)
{
	if (!list)
		return true;
	paths->ends = xcalloc(paths->n, sizeof(*paths->ends));
	for (uint32_t i = 0; i < paths->n; i++) {
		json_int_t near, far;

		if (json_unpack(json_array_get(list, i), "[II]", &near, &far) ||
		    MAX((uint64_t)near, (uint64_t)far) > BOND_MAX_MEMBERS)
			return false;
		paths->ends[i] = (struct path_ends){ near, far };
	}
	return true;
}

bool paths_unpack(const json_t *record, struct paths *paths)
{
	const json_t *list = json_object_get(record, "paths");
	const json_t *speeds = json_object_get(record, "speeds");
	size_t n = json_array_size(list), nr_hops = json_array_size(json_array_get(list, 0));

	if (!json_is_array(list) || n > PATHS_MAX || nr_hops > PATH_MAX_HOPS)
		return false;
	*paths = (struct paths){ n, nr_hops, .hops = xcalloc(n * nr_hops, sizeof(*paths->hops)) };
	paths->loose = MIN((uint64_t)json_integer_value(json_object_get(record, "loose")),
			   PATHS_BY_CHANCE);
	paths->unseen = json_number_value(json_object_get(record, "unseen"));
	paths->draft = json_is_true(json_object_get(record, "draft"));
	for (size_t i = 0; i < MIN(n, json_array_size(speeds)); i++)
		paths_set_speed(paths, i, json_number_value(json_array_get(speeds, i)));
	if (unpack_hops(list, paths) && unpack_ends(json_object_get(record, "members"), paths))
		return true;
	paths_free(paths);
	return false;
}

/* A probe confirms each port, but not each hop, so damage must show by itself. */
static json_int_t own_paths_sum(const struct addr *peer, const struct paths *paths)
{
	uint64_t sum = hash_bytes(peer, sizeof(*peer), paths->n);

	for (uint32_t i = 0; i < paths->n; i++)
		sum = hash_bytes(path_hops(paths, i), paths->nr_hops * sizeof(*paths->hops),
				 sum + paths->ports[i][PORT_ROCE]);
	return (uint32_t)sum;
}

json_t *own_paths_pack(const struct addr *peer, const struct paths *paths)
{
	json_t *record = paths_pack(paths), *ports = json_array();

	for (uint32_t i = 0; i < paths->n; i++)
		json_array_append_new(ports, json_integer(paths->ports[i][PORT_ROCE]));
	json_object_set_new(record, "peer", addr_json(peer));
	json_object_set_new(record, "ports", ports);
	json_object_set_new(record, "sum", json_integer(own_paths_sum(peer, paths)));
	return record;
}

static bool unpack_ports(const json_t *list, struct paths *paths)
{
	paths->ports = xcalloc(paths->n, sizeof(*paths->ports));
	for (uint32_t i = 0; i < paths->n; i++) {
		json_int_t port = json_integer_value(json_array_get(list, i));

		if (port < ROCE_PORT_MIN || port > UINT16_MAX)
			return false;
		paths->ports[i][PORT_ROCE] = port;
	}
	return true;
}

bool own_paths_unpack(const json_t *record, struct addr *peer, struct paths *paths)
{
	if (!addr_from_json(peer, json_object_get(record, "peer")) || !paths_unpack(record, paths))
		return false;
	if (unpack_ports(json_object_get(record, "ports"), paths) &&
	    json_integer_value(json_object_get(record, "sum")) == own_paths_sum(peer, paths))
		return true;
	paths_free(paths);
	return false;
}
