/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_PATHS_TRACER_H
#define ROCEMP_ENGINE_PATHS_TRACER_H

#include <systemd/sd-event.h>

#include "base/error.h"
#include "model/health.h"
#include "model/nic.h"
#include "model/path.h"

#define TRACER_MAX_PEERS 65536

/* Learns the paths from one NIC to its peers, and learns them again when the fabric changes. */
struct tracer;

/* Valid until the loop next runs. */
struct trace {
	struct addr peer;
	/* They grow during the first search. A later one replaces them only when it ends. */
	struct paths paths;
	bool running;
	bool stale; /* a check has contradicted the paths, and no search has ended since */
	bool audited; /* paths.loose rests on a test, at this peer or at one as far away */
	const char *failure; /* why the peer cannot be traced, if so */
	uint64_t probes, replies, usec; /* of the last search */
};

struct tracer_counters {
	uint64_t probes, replies, stray_replies, relearns;
};

struct tracer_config {
	const struct nic *nic;
	sd_event *loop;
	/* Optional: probes from the NIC's address leave through this device, on ports of their own.
	 */
	unsigned int exit_ifindex, exit_number;
	bool echo; /* find echo ports too */
	/*
	 * Called when a trace has more paths, has turned stale or has ended. @moved: it ended with
	 * other hops.
	 */
	void (*changed)(void *context, const struct trace *trace, bool moved);
	void *context;
};

struct tracer *tracer_open(const struct tracer_config *config, struct error *err);
void tracer_close(struct tracer *tracer);

/*
 * Gives the peer's trace, which it starts if need be. A trace is kept true, and kept at all, only
 * while it is asked for. With @fresh, a known peer must first show that it still answers.
 */
const struct trace *tracer_want(struct tracer *tracer, const struct addr *addr, bool fresh,
				struct error *err);
/* Likewise for a peer that nothing waits for. Those are traced slowly, and one at a time. */
const struct trace *tracer_want_some_day(struct tracer *tracer, const struct addr *addr);
/* Likewise for another host that asks. Its search runs only while none of this host's own does. */
const struct trace *tracer_want_for_other(struct tracer *tracer, const struct addr *addr,
					  struct error *err);
/* Stops the peer's search, if one is running. The next request starts it again. */
void tracer_cancel(struct tracer *tracer, const struct addr *addr);
/* If the peer's first trace has just begun, the others wait a few seconds for it. */
void tracer_urge(struct tracer *tracer, const struct addr *addr);
/*
 * A rule or a QP uses @port, so the peer's next search is to list it among the ports of its path.
 * It is cheap to call again, and a port is remembered until a search ends a minute or more later.
 */
void tracer_keep(struct tracer *tracer, const struct addr *addr, uint16_t port);
/* Which of the peer's paths @port takes, or an enum below. Ask again while it is pending. */
int tracer_locate(struct tracer *tracer, const struct addr *addr, uint16_t port);
enum {
	LOCATION_UNKNOWN = -1,
	LOCATION_PENDING = -2
};
/*
 * Whether a search has found that @port, which must be kept, led into a link that was dead already.
 * Such a port is on none of the peer's paths. It starts a search if it takes one to tell.
 */
bool tracer_port_is_dead(struct tracer *tracer, const struct addr *addr, uint16_t port);
/*
 * The peer answers no end-to-end probe, so its paths are checked by tracing for some seconds from
 * now. The findings go to @health, which must be the same in every call and number the paths alike.
 */
void tracer_check_paths(struct tracer *tracer, const struct addr *addr, struct health *health);
/* Ends all such checks, so that their health model may be destroyed. */
void tracer_stop_checks(struct tracer *tracer);
/* The NIC, or a member of its bond, has gained or lost its carrier. */
void tracer_follow_link(struct tracer *tracer);
/* Both give NULL if there is none. */
const struct trace *tracer_find(const struct tracer *tracer, const struct addr *addr);
const struct trace *tracer_nth(const struct tracer *tracer, size_t n);

const struct tracer_counters *tracer_counters(const struct tracer *tracer);

#endif
