// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/number.h"
#include "selftests/load/load.h"

#define REPORT_FORMAT (JSON_COMPACT | JSON_REAL_PRECISION(8))
/* Longer than the time for which sysfs serves a device's counters from its cache. */
#define REPORT_COUNTER_AGE_US 20000

/* All stay 0 unless a packet is lost, reordered or sent again. */
static const char *const counter_names[LOAD_NR_COUNTERS] = {
	"out_of_seq_request",
	"duplicate_request",
	"rcvd_seq_err",
	"completer_retry_err",
};

static int counter_read(struct load *load, const struct host *host, const char *name,
			uint64_t *value)
{
	char *path = xasprintf("%s/ports/1/hw_counters/%s", host->verbs->device->ibdev_path, name);
	FILE *file = fopen(path, "re");
	char text[32] = "";
	int ret;

	if (file) {
		if (fgets(text, sizeof(text), file))
			text[strcspn(text, "\n")] = '\0';
		fclose(file);
	}
	ret = number_parse(value, text, 0, INT64_MAX, path, &load->err);
	free(path);
	return ret;
}

int report_count(struct load *load, int sign)
{
	const struct ibv_context *counted = NULL;

	usleep(REPORT_COUNTER_AGE_US);
	vec_for_each(host, &load->hosts) {
		if (!host->nr_slots || host->verbs == counted)
			continue;
		counted = host->verbs;
		for (size_t i = 0; i < LOAD_NR_COUNTERS; i++) {
			uint64_t value;

			if (counter_read(load, host, counter_names[i], &value))
				return -1;
			load->counters[i] += sign * (int64_t)value;
		}
	}
	return 0;
}

/* Payload alone counts, so headers keep every share below 1. */
static double report_share(const struct load *load, uint64_t bytes, double seconds)
{
	return seconds > 0 ? (double)bytes * 8 / (seconds * load->config.rate * 1e6) : 0;
}

static int report_host(const struct load *load, uint32_t index)
{
	return (int)load->hosts.at[index].number;
}

/* An array with a place for each transfer, to be filled in the input's order. */
static json_t *report_places(const struct load *load)
{
	json_t *places = json_array();

	for (size_t i = 0; i < load->transfers.n; i++)
		json_array_append_new(places, json_null());
	return places;
}

void report_sample(struct load *load, double time)
{
	json_t *shares = report_places(load);
	double sum = 0, slowest = INFINITY;

	vec_for_each(transfer, &load->transfers) {
		double share = report_share(load, transfer->done - transfer->sampled,
					    load->config.interval);

		transfer->sampled = transfer->done;
		json_array_set_new(shares, transfer->index, json_real(share));
		sum += share;
		slowest = fmin(slowest, share);
	}
	json_array_append_new(load->timeline, json_pack("{s:f, s:f, s:f, s:o}", "time", time,
							"mean", sum / (double)load->transfers.n,
							"slowest", slowest, "flows", shares));
}

/* The most that one host sends or receives in a phase, summed over the phases. */
static uint64_t report_busiest_bytes(const struct load *load)
{
	uint64_t(*bytes)[2] = xcalloc(load->hosts.n, sizeof(*bytes));
	uint64_t sum = 0, most = 0;
	uint32_t phase = 0;

	vec_for_each(transfer, &load->transfers) {
		if (transfer->phase != phase) {
			memset(bytes, 0, load->hosts.n * sizeof(*bytes));
			phase = transfer->phase;
			sum += most;
			most = 0;
		}
		bytes[transfer->src][0] += transfer->done;
		bytes[transfer->dst][1] += transfer->done;
		most = MAX(most, MAX(bytes[transfer->src][0], bytes[transfer->dst][1]));
	}
	free(bytes);
	return sum + most;
}

static bool transfer_is_whole(const struct load *load, const struct transfer *transfer)
{
	for (uint32_t i = 0; i < load->config.qps; i++) {
		const struct conn *conn = &load->conns.at[transfer->first_conn + i];

		if (conn->failure || conn->corrupt)
			return false;
	}
	return load->config.duration ? !transfer->nr_busy : transfer->done == transfer->bytes;
}

void report_round(struct load *load, double began, double seconds)
{
	double share = report_share(load, report_busiest_bytes(load), seconds), slowest = INFINITY;
	json_t *flows = report_places(load);
	bool ok = true;

	vec_for_each(transfer, &load->transfers) {
		double took = transfer->ended - transfer->began;
		bool whole = transfer_is_whole(load, transfer);
		double own = whole ? report_share(load, transfer->done, took) : 0;

		json_array_set_new(flows, transfer->index,
				   json_pack("{s:i, s:i, s:i, s:I, s:f, s:f, s:f, s:b}", "src",
					     report_host(load, transfer->src), "dst",
					     report_host(load, transfer->dst), "phase",
					     transfer->phase, "bytes", (json_int_t)transfer->done,
					     "start", transfer->began, "seconds", took, "share",
					     own, "ok", whole));
		slowest = fmin(slowest, own);
		ok &= whole;
		/* Wraps below 0, so that the next sample still counts this round's tail. */
		transfer->sampled -= transfer->done;
		transfer->done = 0;
	}
	/* Streams move unequal amounts, and the busiest would hide the others. */
	if (load->config.duration || !ok)
		share = slowest;
	json_array_append_new(load->rounds, json_pack("{s:b, s:f, s:f, s:f, s:f, s:o}", "ok", ok,
						      "start", began, "seconds", seconds, "share",
						      share, "slowest", slowest, "flows", flows));
}

static json_t *report_qps(const struct load *load)
{
	json_t *qps = json_array();

	vec_for_each(conn, &load->conns)
		if (conn->nr_slots)
			json_array_append_new(qps,
					      json_pack("{s:i, s:i, s:i, s:i, s:i, s:s?}", "src",
							conn->src->number, "dst", conn->dst->number,
							"src_qpn", conn->src_qp->qp_num, "dst_qpn",
							conn->dst_qp->qp_num, "label", conn->label,
							"failure", conn->failure));
	return qps;
}

/* Renamed into place, so that whoever sees the file sees all of it. */
int report_ready(struct load *load)
{
	const char *path = load->config.ready;
	json_t *qps;
	char *draft;
	int ret = 0;

	if (!path)
		return 0;
	qps = report_qps(load);
	draft = xasprintf("%s.new", path);
	if (json_dump_file(qps, draft, REPORT_FORMAT) || rename(draft, path))
		ret = error_set(&load->err, "cannot write %s: %s", path, strerror(errno));
	free(draft);
	json_decref(qps);
	return ret;
}

bool report_print(struct load *load)
{
	json_t *counters = json_object(), *round, *result;
	json_int_t failed = 0, corrupt = 0;
	double share = INFINITY, seconds = 0;
	bool ok = !load->timed_out;
	size_t i;

	for (i = 0; i < LOAD_NR_COUNTERS; i++)
		json_object_set_new(counters, counter_names[i], json_integer(load->counters[i]));
	vec_for_each(conn, &load->conns) {
		failed += !!conn->failure;
		corrupt += (json_int_t)conn->corrupt;
	}
	json_array_foreach(load->rounds, i, round) {
		ok &= json_is_true(json_object_get(round, "ok"));
		share = fmin(share, json_real_value(json_object_get(round, "share")));
		seconds += json_real_value(json_object_get(round, "seconds"));
	}
	result = json_pack("{s:b, s:f, s:f, s:I, s:I, s:b, s:o, s:o, s:o, s:o}", "ok", ok, "share",
			   share, "seconds", seconds, "failed_qps", failed, "corrupt_messages",
			   corrupt, "timed_out", load->timed_out, "counters", counters, "rounds",
			   load->rounds, "timeline", load->timeline, "qps", report_qps(load));
	json_dumpf(result, stdout, REPORT_FORMAT);
	putchar('\n');
	json_decref(result);
	if (!ok)
		fprintf(stderr, "rocemp-load: %s, with %lld failed QPs and %lld corrupt messages\n",
			load->timed_out ? "stalled" : "incomplete", failed, corrupt);
	return ok;
}
