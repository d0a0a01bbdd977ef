/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_SYS_LOOP_H
#define ROCEMP_LINUX_SYS_LOOP_H

#include <systemd/sd-event.h>

#include "base/clock.h"

/* sd-event fails only for want of memory, so these end the process as xcalloc() does. */

/* Waits for input on @fd, which the source then owns. */
sd_event_source *loop_watch(sd_event *loop, int fd, sd_event_io_handler_t handler, void *context);
/* A timer that is not yet armed. */
sd_event_source *loop_timer(sd_event *loop, sd_event_time_handler_t handler, void *context);
/* Fires once, when loop_now() reaches @due; or never, if that is 0. */
void loop_arm_at(sd_event_source *timer, uint64_t due);
/* Fires once, after @usec. */
void loop_arm(sd_event_source *timer, uint64_t usec);
/* Likewise, unless it is due sooner. */
void loop_hasten(sd_event_source *timer, uint64_t usec);
/* CLOCK_MONOTONIC in microseconds. */
uint64_t loop_now(void);

#endif
