/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_ACCESS_H
#define ROCEMP_ENGINE_COORD_ACCESS_H

/*
 * Which hosts an agent with no key answers: those that share a job with it, those that one of its
 * QPs leads to, and those that such a host has vouched for. Each link of a chain of QPs can so let
 * a caller in at the next.
 */

#include "engine/jobs/job.h"

struct access *access_new(struct device *device);
void access_free(struct access *access);

bool access_knows(struct access *access, const struct addr *host);
/* Whether @host is another host's NIC in a job that was declared. */
bool access_job_has(const struct job *job, const struct addr *host);

/* Tells the agent at @peer, to which a QP leads, that we vouch for @host. It does not wait. */
int access_introduce(struct access *access, const struct addr *host, const struct addr *peer,
		     struct error *err);
/* Knows @host for some minutes, if a QP leads to @voucher. */
int access_take_vouch(struct access *access, const struct addr *host, const struct addr *voucher,
		      struct error *err);

#endif
