// SPDX-License-Identifier: GPL-2.0-only
/* The agent checks a job's limits itself, whoever sent the job, and before it stores a flow. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#include "engine/jobs/jobs.h"

static json_t *hosts_make(unsigned int nr_hosts, unsigned int nr_rails)
{
	json_t *hosts = json_array();

	for (unsigned int host = 0; host < nr_hosts; host++) {
		json_t *nics = json_array();

		for (unsigned int rail = 0; rail < nr_rails; rail++)
			json_array_append_new(
				nics, json_sprintf("10.%u.%u.%u", rail, host / 256, host % 256));
		json_array_append_new(hosts, nics);
	}
	return hosts;
}

/* Takes @hosts and @traffic. */
static void expect_too_large(json_t *hosts, const char *key, json_t *traffic)
{
	json_t *spec = json_pack("{ss ss so so}", "name", "big", "scheme", "optimal", "hosts",
				 hosts, key, traffic);
	struct engine engine = { .config.nr_devs = 1 };
	struct job *job = xcalloc(1, sizeof(*job));
	struct error err;

	job->engine = &engine;
	assert_int_equal(job_spec_unpack(&job->spec, spec, NULL, &err) ?: job_expand(job, &err),
			 -1);
	assert_non_null(strstr(err.text, "1048576"));
	assert_null(job->flows.at);
	job_free(job);
	json_decref(spec);
}

static void test_a_pattern_is_counted_first(void **state)
{
	expect_too_large(hosts_make(4096, 1), "pattern", json_string("all-to-all"));
	expect_too_large(hosts_make(512, 8), "pattern", json_string("all-to-all"));
}

static void test_rails_multiply_listed_flows(void **state)
{
	json_t *flows = json_array(), *flow = json_pack("[iiii]", 0, 1, 1, 0);

	for (unsigned int i = 0; i <= JOB_MAX_FLOWS / TOPO_MAX_RAILS; i++)
		json_array_append(flows, flow);
	json_decref(flow);
	expect_too_large(hosts_make(2, TOPO_MAX_RAILS), "flows", flows);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_pattern_is_counted_first),
		cmocka_unit_test(test_rails_multiply_listed_flows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
