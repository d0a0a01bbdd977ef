// SPDX-License-Identifier: GPL-2.0-only
#include "preload/library.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <time.h>
#include <unistd.h>

#include "base/run_dir.h"

static struct library the_library;

static uint64_t setting(const char *name, uint64_t initial, uint64_t max)
{
	const char *text = secure_getenv(name);
	uint64_t value;
	char *end;

	if (!text || !*text)
		return initial;
	value = strtoull(text, &end, 10);
	if (!*end && value <= max)
		return value;
	library_log("%s is not 0 to %ju; using %ju", name, (uintmax_t)max, (uintmax_t)initial);
	return initial;
}

static void fork_prepare(void)
{
	pthread_mutex_lock(&tracked_lock);
}

static void fork_parent(void)
{
	pthread_mutex_unlock(&tracked_lock);
}

/* The QPs stay the parent's. A socket left open here would hide the parent's end from the agent. */
static void fork_child(void)
{
	service_forget();
	tracked_forget_all();
	nr_links = 0;
	pthread_mutex_unlock(&tracked_lock);
}

static void library_init(void)
{
	struct library *lib = &the_library;

	lib->modify_qp = dlvsym(RTLD_NEXT, "ibv_modify_qp", "IBVERBS_1.1");
	lib->query_qp = dlvsym(RTLD_NEXT, "ibv_query_qp", "IBVERBS_1.1");
	lib->destroy_qp = dlvsym(RTLD_NEXT, "ibv_destroy_qp", "IBVERBS_1.1");
	lib->close_device = dlvsym(RTLD_NEXT, "ibv_close_device", "IBVERBS_1.1");
	lib->query_gid = dlvsym(RTLD_NEXT, "_ibv_query_gid_ex", "IBVERBS_1.11");
	lib->query_ece = dlvsym(RTLD_NEXT, "ibv_query_ece", "IBVERBS_1.10");
	lib->log = setting(VERBS_ENV_LOG, 0, 1);
	lib->drain = setting(VERBS_ENV_DRAIN, 0, 1);
	lib->wait = setting(VERBS_ENV_WAIT, VERBS_DEFAULT_WAIT_MS, VERBS_MAX_WAIT_MS) * MSEC;
	lib->run_dirs = strdup(secure_getenv(VERBS_ENV_RUN_DIR) ?: DEFAULT_RUN_DIR) ?: "";
	if (!lib->query_gid)
		library_log("libibverbs is older than rdma-core 32; nothing will be steered");
	else if (pthread_atfork(fork_prepare, fork_parent, fork_child))
		lib->query_gid = NULL;
}

const struct library *library(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, library_init);
	return &the_library;
}

/* It keeps clear of stdio, whose lock the program may hold while it waits for ours. */
void library_log(const char *fmt, ...)
{
	char text[256];
	va_list args;

	if (!the_library.log)
		return;
	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	dprintf(STDERR_FILENO, "rocemp-verbs[%d]: %s\n", getpid(), text);
}

uint64_t library_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SEC + now.tv_nsec / 1000;
}
