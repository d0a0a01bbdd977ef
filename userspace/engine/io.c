// SPDX-License-Identifier: GPL-2.0-only
#include "engine/io.h"

#include <stdarg.h>
#include <stdio.h>

#define ROCE_MAX_PAYLOAD 4096
#define ROCE_MIN_PAYLOAD 256
/* A BTH, a RETH and the ICRC. */
#define ROCE_HEADERS 32
/* What the kernel sets aside when it picks RoCE's MTU. */
#define ROCE_MAX_HEADERS 80

void io_log(struct io *io, const char *fmt, ...)
{
	char line[2 * sizeof(struct error)];
	va_list args;

	va_start(args, fmt);
	vsnprintf(line, sizeof(line), fmt, args);
	va_end(args);
	io->ops->log(io, line);
}

void timer_init(struct timer *timer, struct io *io, void (*fire)(void *context), void *context)
{
	*timer = (struct timer){ io, fire, .context = context };
}

void timer_arm(struct timer *timer, uint64_t usec)
{
	timer->due = io_now(timer->io) + usec;
	timer->io->ops->timer_set(timer->io, timer);
}

void timer_hasten(struct timer *timer, uint64_t usec)
{
	if (!timer->due || timer->due > io_now(timer->io) + usec)
		timer_arm(timer, usec);
}

void timer_free(struct timer *timer)
{
	if (timer->io)
		timer->io->ops->timer_free(timer->io, timer);
	*timer = (struct timer){};
}

struct allowance allowance_make(const struct addr *addr, uint32_t bits, uint32_t flags)
{
	struct allowance allowance = { .prefix.bits = bits, .flags = flags };
	struct addr masked = *addr;

	for (uint32_t bit = bits; bit < GID_BITS; bit++)
		masked.bytes[bit / 8] &= ~(0x80 >> bit % 8);
	memcpy(allowance.prefix.addr, &masked, sizeof(masked));
	return allowance;
}

uint32_t probe_length(int family, unsigned int mtu, bool large)
{
	uint32_t payload = ROCE_MAX_PAYLOAD;

	if (!large)
		return datagram_headers(family) + sizeof(struct probe_message);
	while (payload > ROCE_MIN_PAYLOAD && payload + ROCE_MAX_HEADERS > mtu)
		payload /= 2;
	return datagram_headers(family) + ROCE_HEADERS + payload;
}
