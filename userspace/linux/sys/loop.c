// SPDX-License-Identifier: GPL-2.0-only
#include "linux/sys/loop.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void loop_must(int ret)
{
	if (ret < 0) {
		fprintf(stderr, "rocemp: the event loop failed: %s\n", strerror(-ret));
		abort();
	}
}

sd_event_source *loop_watch(sd_event *loop, int fd, sd_event_io_handler_t handler, void *context)
{
	sd_event_source *source;

	loop_must(sd_event_add_io(loop, &source, fd, EPOLLIN, handler, context));
	loop_must(sd_event_source_set_io_fd_own(source, 1));
	return source;
}

sd_event_source *loop_timer(sd_event *loop, sd_event_time_handler_t handler, void *context)
{
	sd_event_source *source;

	loop_must(sd_event_add_time(loop, &source, CLOCK_MONOTONIC, UINT64_MAX, USEC_PER_MSEC,
				    handler, context));
	loop_must(sd_event_source_set_enabled(source, SD_EVENT_OFF));
	return source;
}

void loop_arm_at(sd_event_source *timer, uint64_t due)
{
	loop_must(sd_event_source_set_time(timer, due));
	loop_must(sd_event_source_set_enabled(timer, due ? SD_EVENT_ONESHOT : SD_EVENT_OFF));
}

void loop_arm(sd_event_source *timer, uint64_t usec)
{
	loop_arm_at(timer, loop_now() + usec);
}

void loop_hasten(sd_event_source *timer, uint64_t usec)
{
	uint64_t due;

	loop_must(sd_event_source_get_time(timer, &due));
	if (sd_event_source_get_enabled(timer, NULL) <= 0 || due > loop_now() + usec)
		loop_arm(timer, usec);
}

uint64_t loop_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * USEC_PER_SEC + now.tv_nsec / 1000;
}
