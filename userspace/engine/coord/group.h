/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_GROUP_H
#define ROCEMP_ENGINE_COORD_GROUP_H

#include "engine/coord/cluster_nic.h"
#include "engine/state/state.h"

/* Joins the group that the device's traffic leads to, or leaves it once that has stopped. */
void group_metered(struct device *device);
void group_leave(struct device *device);
/* Gives NULL unless the device is in a group. */
struct cluster_nic *group_nic(const struct device *device);
/* Sends the claim soon, if that is due. */
void group_wake(struct device *device);

/* Whether @caller may report to the device, which leads. */
bool group_knows(const struct device *device, const struct addr *caller);
/* Both give false if the device is in no group, or does not lead. */
json_t *group_answer_greeting(struct device *device, const struct addr *caller,
			      const struct addr *leader);
json_t *group_answer_report(struct device *device, const struct addr *caller, json_t *report,
			    struct error *err);

#endif
