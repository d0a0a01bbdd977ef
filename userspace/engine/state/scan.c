// SPDX-License-Identifier: GPL-2.0-only
#include "engine/state/scan.h"

json_t *scan_progress(const struct scan *scan)
{
	return json_pack("{sb sI sI}", "running", true, "hosts", (json_int_t)scan->hosts.n,
			 "hosts_done", (json_int_t)scan->nr_done);
}

int scan_check_size(const struct scan *scan, struct error *err)
{
	if (!scan->too_large)
		return 0;
	return error_set(err, "there are over %d hosts, %u paths or %u flows within reach",
			 SCAN_MAX_HOSTS, SCAN_MAX_PATHS, SCAN_MAX_FLOWS);
}

void scan_describe(const struct scan *scan, json_t *result)
{
	json_t *absent = json_array(), *notes = json_array();
	struct error note = scan->unlisted;

	vec_for_each(host, &scan->hosts)
		if ((*host)->absence)
			json_array_append_new(absent, json_pack("{so ss}", "host",
								addr_json(&(*host)->addr), "reason",
								(*host)->absence));
	if (*note.text && error_prefix(&note, "etcd did not list the cluster's hosts: "))
		json_array_append_new(notes, text_json(note.text));
	json_set_count(result, "hosts", scan->hosts.n);
	json_object_set_new(result, "left_out", absent);
	json_object_set_new(result, "notes", notes);
}
