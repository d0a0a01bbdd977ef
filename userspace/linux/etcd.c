// SPDX-License-Identifier: GPL-2.0-only
/* A client of etcd's v3 JSON gateway that never blocks. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "linux/etcd_curl.h"
#include "linux/io.h"
#include "linux/sys/random.h"

#define ETCD_MAX_ENDPOINTS 16
#define MAX_REPLY (256 << 20)
#define HTTP_OK 200
#define HTTP_NOT_FOUND 404
#define MAX_DOUBLINGS 3

struct http_call {
	struct etcd *etcd;
	CURL *easy;
	etcd_heard_t *heard;
	void *context;
	bool streams, ended;
	CURLcode result;
	VEC(char) text;
	size_t scanned; /* no line ends before this */
	char why[CURL_ERROR_SIZE];
};

struct etcd {
	struct etcd_config config;
	sd_event *loop;
	uint64_t timeout;
	etcd_failed_t *failed;
	void *context;
	VEC(char *) endpoints;
	size_t turn;
	unsigned int doublings; /* of the timeout */
	CURLM *multi;
	struct curl_slist *headers;
	sd_event_source *timer;
	VEC(struct http_call *) calls;
	struct etcd_state counters;
};

static void call_free(struct http_call *call)
{
	curl.multi_remove_handle(call->etcd->multi, call->easy);
	curl.easy_cleanup(call->easy);
	vec_free(&call->text);
	free(call);
}

static void etcd_drop(struct etcd *etcd, struct http_call **place)
{
	struct http_call *call = *place;

	*place = etcd->calls.at[--etcd->calls.n];
	call_free(call);
}

void linux_etcd_cancel(struct etcd *etcd, const void *context)
{
	for (size_t i = etcd->calls.n; i--;)
		if (etcd->calls.at[i]->context == context)
			etcd_drop(etcd, &etcd->calls.at[i]);
}

static void etcd_drop_all(struct etcd *etcd)
{
	while (etcd->calls.n)
		etcd_drop(etcd, etcd->calls.at);
}

void linux_etcd_fail(struct etcd *etcd, const char *why)
{
	struct error err;

	error_set(&err, "%s: %s", etcd->endpoints.at[etcd->turn], why);
	etcd_drop_all(etcd);
	etcd->turn = (etcd->turn + 1) % etcd->endpoints.n;
	etcd->counters.failures++;
	etcd->failed(etcd->context, err.text);
}

/* A call's error is a string, and a stream's an object. From etcd 3.6, a call's is the reply
 * itself. */
static const char *call_problem(const struct http_call *call, const json_t *reply)
{
	json_t *error = json_object_get(reply, "error");
	long status = 0;

	curl.easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &status);
	if (call->result)
		return *call->why ? call->why : curl.easy_strerror(call->result);
	if (error)
		return json_string_value(json_object_get(error, "message") ?: error) ?: "refused";
	if (status != HTTP_OK && json_is_string(json_object_get(reply, "message")))
		return json_string_value(json_object_get(reply, "message"));
	if (status == HTTP_NOT_FOUND)
		return "it has no v3 gateway; if it is etcd, set enable-grpc-gateway to true";
	if (call->streams && call->ended)
		return "it closed a watch";
	if (status != HTTP_OK || !json_is_object(reply))
		return "the reply is not that of etcd's v3 gateway";
	return NULL;
}

/* Gives the length of the first message, or 0 if it is not all there. */
static size_t call_message(struct http_call *call)
{
	char *end;

	if (!call->streams || call->scanned == call->text.n)
		return call->ended ? call->text.n : 0;
	end = memchr(call->text.at + call->scanned, '\n', call->text.n - call->scanned);
	call->scanned = end ? 0 : call->text.n;
	return end ? end + 1 - call->text.at : 0;
}

/* Gives false if the call has nothing to tell. Otherwise any call may be gone on return. */
static bool etcd_deliver(struct etcd *etcd, struct http_call **place)
{
	struct http_call *call = *place;
	size_t len = call_message(call);
	etcd_heard_t *heard = call->heard;
	void *context = call->context;
	const char *problem;
	json_t *reply;

	if (!len && !call->ended)
		return false;
	reply = json_loadb(call->text.at, len, 0, NULL);
	problem = call_problem(call, reply);
	if (problem)
		linux_etcd_fail(etcd, problem);
	else if (call->streams)
		memmove(call->text.at, call->text.at + len, call->text.n -= len);
	else
		etcd_drop(etcd, place);
	if (!problem && heard)
		heard(context, json_object_get(reply, "result") ?: reply);
	json_decref(reply);
	return true;
}

/* Calls that are given up and sent again would only add to the load of an etcd that is slow. */
static void etcd_adapt(struct etcd *etcd, const struct http_call *call)
{
	curl_off_t usec = 0;

	curl.easy_getinfo(call->easy, CURLINFO_TOTAL_TIME_T, &usec);
	if (call->result == CURLE_OPERATION_TIMEDOUT)
		etcd->doublings = MIN(etcd->doublings + 1, MAX_DOUBLINGS);
	else if (!call->result && etcd->doublings && (uint64_t)usec < etcd->timeout / 8)
		etcd->doublings--;
}

/* libcurl may not be called from its own callbacks, so ours wait until it has returned. */
static int etcd_act(struct etcd *etcd, curl_socket_t fd, int events)
{
	CURLMsg *message;
	int count;

	curl.multi_socket_action(etcd->multi, fd, events, &count);
	while ((message = curl.multi_info_read(etcd->multi, &count))) {
		struct http_call *call;

		curl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &call);
		call->result = message->data.result;
		call->ended = true;
		etcd_adapt(etcd, call);
	}
	for (size_t i = 0; i < etcd->calls.n;)
		i = etcd_deliver(etcd, &etcd->calls.at[i]) ? 0 : i + 1;
	return 0;
}

static int etcd_ready(sd_event_source *source, int fd, uint32_t events, void *context)
{
	return etcd_act(context, fd,
			(events & EPOLLOUT ? CURL_CSELECT_OUT : 0) |
				(events & ~EPOLLOUT ? CURL_CSELECT_IN : 0));
}

static int etcd_due(sd_event_source *source, uint64_t usec, void *context)
{
	return etcd_act(context, CURL_SOCKET_TIMEOUT, 0);
}

static int etcd_set_socket(CURL *easy, curl_socket_t fd, int what, void *context, void *old)
{
	uint32_t events =
		(what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0);
	sd_event_source *source = NULL;
	struct etcd *etcd = context;

	sd_event_source_disable_unref(old);
	if (what == CURL_POLL_REMOVE)
		return 0;
	/* Without a source, the call times out. */
	sd_event_add_io(etcd->loop, &source, fd, events, etcd_ready, etcd);
	curl.multi_assign(etcd->multi, fd, source);
	return 0;
}

static int etcd_set_timer(CURLM *multi, long msec, void *context)
{
	struct etcd *etcd = context;

	if (msec < 0)
		sd_event_source_set_enabled(etcd->timer, SD_EVENT_OFF);
	else
		loop_arm(etcd->timer, msec * USEC_PER_MSEC);
	return 0;
}

static size_t call_receive(char *data, size_t size, size_t len, void *context)
{
	struct http_call *call = context;

	if (call->text.n + len > MAX_REPLY)
		return 0;
	if (call->text.n + len > call->text.cap) {
		call->text.cap = 2 * (call->text.n + len);
		call->text.at = xreallocarray(call->text.at, call->text.cap, 1);
	}
	if (len)
		memcpy(call->text.at + call->text.n, data, len);
	call->text.n += len;
	return len;
}

static int etcd_count(CURL *easy, curl_infotype type, char *data, size_t len, void *context)
{
	struct etcd_state *counters = context;

	if (type == CURLINFO_HEADER_OUT || type == CURLINFO_DATA_OUT)
		counters->bytes_sent += len;
	else if (type == CURLINFO_HEADER_IN || type == CURLINFO_DATA_IN)
		counters->bytes_received += len;
	return 0;
}

static void call_configure(struct http_call *call)
{
	struct etcd *etcd = call->etcd;
	long msec = (etcd->timeout << etcd->doublings) / USEC_PER_MSEC,
	     seconds = DIV_ROUND_UP(msec, 1000);
	CURL *easy = call->easy;

	curl.easy_setopt(easy, CURLOPT_PRIVATE, call);
	curl.easy_setopt(easy, CURLOPT_ERRORBUFFER, call->why);
	curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, call_receive);
	curl.easy_setopt(easy, CURLOPT_WRITEDATA, call);
	curl.easy_setopt(easy, CURLOPT_DEBUGFUNCTION, etcd_count);
	curl.easy_setopt(easy, CURLOPT_DEBUGDATA, &etcd->counters);
	curl.easy_setopt(easy, CURLOPT_VERBOSE, 1L);
	curl.easy_setopt(easy, CURLOPT_HTTPHEADER, etcd->headers);
	curl.easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl.easy_setopt(easy, CURLOPT_PROXY, "");
	curl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	/* Ending a call must not wait for a name server. */
#if CURL_AT_LEAST_VERSION(7, 87, 0)
	curl.easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
	curl.easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, msec);
	curl.easy_setopt(easy, CURLOPT_TIMEOUT_MS, call->streams ? 0 : msec);
	/* A watch may be silent for days, so only TCP can tell that it is cut off. */
	curl.easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
	curl.easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, 3 * seconds);
	curl.easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, seconds);
	curl.easy_setopt(easy, CURLOPT_SSLCERT, etcd->config.cert);
	curl.easy_setopt(easy, CURLOPT_SSLKEY, etcd->config.key);
	if (etcd->config.cacert) {
		curl.easy_setopt(easy, CURLOPT_CAINFO, etcd->config.cacert);
		curl.easy_setopt(easy, CURLOPT_CAPATH, NULL);
	}
}

static void etcd_start(struct http_call template, const char *path, json_t *request)
{
	struct etcd *etcd = template.etcd;
	struct http_call *call = *vec_push(&etcd->calls) = xcalloc(1, sizeof(*call));
	char *url = xasprintf("%s/v3/%s", etcd->endpoints.at[etcd->turn], path);
	char *body = json_dumps(request, JSON_COMPACT);

	*call = template;
	call->easy = curl.easy_init();
	call_configure(call);
	curl.easy_setopt(call->easy, CURLOPT_URL, url);
	curl.easy_setopt(call->easy, CURLOPT_COPYPOSTFIELDS, body);
	curl.multi_add_handle(etcd->multi, call->easy);
	json_decref(request);
	free(body);
	free(url);
}

void linux_etcd_call(struct etcd *etcd, const char *path, json_t *request, etcd_heard_t *heard,
		     void *context)
{
	etcd_start((struct http_call){ etcd, .heard = heard, .context = context }, path, request);
}

void linux_etcd_stream(struct etcd *etcd, const char *path, json_t *request, etcd_heard_t *heard,
		       void *context)
{
	etcd_start((struct http_call){ etcd, .heard = heard, .context = context, .streams = true },
		   path, request);
}

static int etcd_add_endpoint(struct etcd *etcd, char *url, struct error *err)
{
	bool secure = !strncasecmp(url, "https://", strlen("https://"));
	const char *host = url + strlen(secure ? "https://" : "http://");

	if ((!secure && strncasecmp(url, "http://", strlen("http://"))) || !*host || *host == '/')
		return error_set(err, "bad etcd URL '%.128s'; give one such as https://HOST:2379",
				 url);
	if (!secure && (etcd->config.cacert || etcd->config.cert))
		return error_set(err, "%.128s would ignore the certificates; use https://", url);
	if (etcd->endpoints.n == ETCD_MAX_ENDPOINTS)
		return error_set(err, "give at most %d etcd URLs", ETCD_MAX_ENDPOINTS);
	for (char *end = url + strlen(url); *--end == '/';)
		*end = '\0';
	*vec_push(&etcd->endpoints) = xstrdup(url);
	return 0;
}

static int etcd_read_config(struct etcd *etcd, struct error *err)
{
	const struct etcd_config *config = &etcd->config;
	const char *files[] = { config->cacert, config->cert, config->key };
	char *list, *rest, *url;
	int ret = 0;

	if (!config->cert != !config->key)
		return error_set(err, "give --etcd-cert and --etcd-key together");
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		if (files[i] && access(files[i], R_OK))
			return error_set(err, "cannot read %s: %s; give a PEM file", files[i],
					 strerror(errno));
	rest = list = xstrdup(config->endpoints);
	while (!ret && (url = strtok_r(NULL, ", \t", &rest)))
		ret = etcd_add_endpoint(etcd, url, err);
	free(list);
	if (!ret && !etcd->endpoints.n)
		return error_set(err, "--etcd is empty; give a URL such as https://HOST:2379");
	return ret;
}

struct etcd *linux_etcd_open(struct io *io, const struct etcd_config *config, uint64_t timeout,
			     etcd_failed_t *failed, void *context, struct error *err)
{
	struct etcd *etcd = xcalloc(1, sizeof(*etcd));

	*etcd = (struct etcd){ *config, linux_of(io)->loop, timeout, failed, .context = context };
	if (etcd_read_config(etcd, err) || curl_load(err)) {
		linux_etcd_close(etcd);
		return NULL;
	}
	etcd->turn = random_u64() % MAX(etcd->endpoints.n, 1);
	etcd->timer = loop_timer(etcd->loop, etcd_due, etcd);
	/*
	 * A member that is cut off from the others then ends our watches, and does not go silent.
	 */
	etcd->headers = curl.slist_append(NULL, "Grpc-Metadata-hasleader: true");
	etcd->headers = curl.slist_append(etcd->headers, "Content-Type: application/json");
	etcd->headers = curl.slist_append(etcd->headers, "Expect:");
	etcd->multi = curl.multi_init();
	curl.multi_setopt(etcd->multi, CURLMOPT_SOCKETFUNCTION, etcd_set_socket);
	curl.multi_setopt(etcd->multi, CURLMOPT_SOCKETDATA, etcd);
	curl.multi_setopt(etcd->multi, CURLMOPT_TIMERFUNCTION, etcd_set_timer);
	curl.multi_setopt(etcd->multi, CURLMOPT_TIMERDATA, etcd);
	return etcd;
}

void linux_etcd_close(struct etcd *etcd)
{
	if (!etcd)
		return;
	etcd_drop_all(etcd);
	if (etcd->multi) {
		curl.multi_cleanup(etcd->multi);
		curl.slist_free_all(etcd->headers);
	}
	sd_event_source_disable_unref(etcd->timer);
	vec_for_each(url, &etcd->endpoints)
		free(*url);
	vec_free(&etcd->endpoints);
	vec_free(&etcd->calls);
	free(etcd);
}

void linux_etcd_state(const struct etcd *etcd, struct etcd_state *state)
{
	*state = etcd->counters;
	state->endpoint = etcd->endpoints.at[etcd->turn];
}
