/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_EXCHANGE_H
#define ROCEMP_ENGINE_COORD_EXCHANGE_H

/* Agents tell each other what they traced. Documentation/paths.md gives the format. */

#include <errno.h>

#include "engine/state/device.h"
#include "linux/stream.h"

#define EXCHANGE_VERSION 1
#define EXCHANGE_MAX_PEERS 1024
#define EXCHANGE_MAX_REQUEST (64 << 10)
#define EXCHANGE_MAX_REPLY (4 << 20)

/* Serves the device's traces, on each of its addresses. */
int exchange_open(struct device *device, struct error *err);
void exchange_close(struct device *device);

/*
 * Sends the agent at @host a request, which it takes and gives the version. Gives NULL with errno
 * set, which is EAGAIN while too many calls to that host are open.
 */
struct stream *exchange_ask(struct device *device, const struct addr *host, json_t *request,
			    const struct stream_config *config, void *context);

/* Whether a call ended so because the other agent does not know this host. */
static inline bool exchange_was_dropped(int error)
{
	return error == ECONNRESET || error == EPIPE;
}

json_t *exchange_pack_paths(const struct paths *paths);
/* False, with nothing to free, if @record is malformed. */
bool exchange_unpack_paths(const json_t *record, struct paths *paths);
/* False if @record is malformed. A peer that could not be traced gives @failed. */
bool exchange_unpack_trace(const json_t *record, struct addr *peer, struct paths *paths,
			   bool *failed);

#endif
