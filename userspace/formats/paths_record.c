// SPDX-License-Identifier: GPL-2.0-only
#include "formats/paths_record.h"

#include "base/text.h"
#include "base/util.h"
#include "model/nic.h"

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
	return json_pack("{so so* so* so* so*}", "paths", list, "members", members, "speeds",
			 speeds, "loose", paths->loose ? json_integer(paths->loose) : NULL,
			 "unseen", paths_are_partial(paths) ? json_real(paths->unseen) : NULL);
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
	for (size_t i = 0; i < MIN(n, json_array_size(speeds)); i++)
		paths_set_speed(paths, i, json_number_value(json_array_get(speeds, i)));
	if (unpack_hops(list, paths) && unpack_ends(json_object_get(record, "members"), paths))
		return true;
	paths_free(paths);
	return false;
}
