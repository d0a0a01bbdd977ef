// SPDX-License-Identifier: GPL-2.0-only
#include "sim/job.h"

#include "base/text.h"

#define POLL_NS (100 * NSEC_PER_MSEC)

/* Runs @command once on each host. It takes @args. */
static int job_command(struct sim *sim, const struct sim_job *job, const char *command,
		       json_t *args, struct error *err)
{
	bool *told = xcalloc(topo_nr_hosts(sim->fabric.topo), sizeof(*told));
	int ret = 0;

	for (size_t rank = 0; !ret && rank < job->ranks.n; rank++) {
		struct sim_host *host = sim_nic(sim, job->ranks.at[rank])->host;
		json_t *result;

		if (!host->engine || told[host->number])
			continue;
		told[host->number] = true;
		result = sim_command(host, command, json_copy(args), err);
		if (!result)
			ret = error_prefix(err, "%s on host %u: ", command, host->number);
		json_decref(result);
	}
	json_decref(args);
	free(told);
	return ret;
}

int sim_job_add(struct sim *sim, const struct sim_job *job, json_t *fields, struct error *err)
{
	json_t *hosts = json_array();

	vec_for_each(endpoint, &job->ranks) {
		struct addr addr = fabric_addr(&sim->fabric, *endpoint);

		json_array_append_new(hosts, addr_json(&addr));
	}
	json_object_update_missing_new(
		fields, json_pack("{ss so si}", "name", job->name, "hosts", hosts, "seed", 0));
	return job_command(sim, job, "job-add", json_pack("{so}", "job", fields), err);
}

int sim_job_del(struct sim *sim, const struct sim_job *job, struct error *err)
{
	return job_command(sim, job, "job-del", json_pack("{ss}", "name", job->name), err);
}

json_t *sim_job_show(struct sim *sim, const struct sim_job *job, size_t rank, struct error *err)
{
	json_t *rows = sim_command(sim_nic(sim, job->ranks.at[rank])->host, "job-show",
				   json_pack("{ss}", "name", job->name), err);
	json_t *row = json_incref(json_array_get(rows, 0));

	if (rows && !row)
		error_set(err, "job-show lists no job %s", job->name);
	json_decref(rows);
	return row;
}

/* Gives 1 if it is, or -1. */
static int rank_is_learning(struct sim *sim, const struct sim_job *job, size_t rank,
			    struct error *err)
{
	json_t *row;
	int ret;

	if (!sim_nic(sim, job->ranks.at[rank])->host->engine)
		return 0;
	row = sim_job_show(sim, job, rank, err);
	if (!row)
		return -1;
	ret = !strcmp(json_string_value(json_object_get(row, "state")) ?: "", "learning");
	json_decref(row);
	return ret;
}

int sim_job_await(struct sim *sim, const struct sim_job *job, uint64_t limit_ns, struct error *err)
{
	for (size_t rank = 0; rank < job->ranks.n; rank++) {
		int ret;

		while ((ret = rank_is_learning(sim, job, rank, err)) > 0 && sim_now(sim) < limit_ns)
			sim_run(sim, POLL_NS);
		if (ret > 0)
			error_set(err, "job %s is still learning on h%u after %.0f s", job->name,
				  job->ranks.at[rank], (double)sim_now(sim) / NSEC_PER_SEC);
		if (ret)
			return -1;
	}
	return 0;
}
