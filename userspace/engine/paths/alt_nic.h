/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Paths from one NIC's address that leave through the host's other NICs. They are traced only when
 * wanted, and then listed after the NIC's own. Its rails are numbered from 1, as a bond's members
 * are; 0 is the NIC itself.
 */
#ifndef ROCEMP_ENGINE_PATHS_ALT_NIC_H
#define ROCEMP_ENGINE_PATHS_ALT_NIC_H

#include "engine/state/device.h"

#define BORROW_MAX_LENDERS 7

struct borrow *borrow_new(struct device *device);
void borrow_free(struct borrow *borrow);

/* Whether @other's uplink could carry the device's packets. */
bool borrow_is_possible(const struct borrow *borrow, const struct device *other);
/* Keeps paths to @peer through @other for a while. Gives false if there are none to be had. */
bool borrow_want(struct borrow *borrow, const struct addr *peer, struct device *other);
/* Gives back what has not been wanted for that while. */
void borrow_expire(struct borrow *borrow);
/* Nothing leaves through @other from now on. */
void borrow_forget(struct borrow *borrow, const struct device *other);

/* The device's own trace, with any borrowed paths added. NULL if there is none. */
const struct trace *borrow_trace(const struct borrow *borrow, const struct addr *peer);
/* A trace has changed. Passes that on to the watch. */
void borrow_traced(struct borrow *borrow, const struct addr *peer);

/* Both give NULL for a number that is not in use. The name may be that of a bond's member. */
struct device *borrow_lender(const struct borrow *borrow, uint8_t rail);
const char *borrow_rail_name(const struct borrow *borrow, uint8_t rail);

#endif
