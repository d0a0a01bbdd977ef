// SPDX-License-Identifier: GPL-2.0-only
/*
 * Tells the two ends of one of NCCL's connections apart before they send. Since NCCL 2.19 only the
 * sender asks for a QP's ECE options before it connects, and since 2.28.7 only the receiver allows
 * remote atomics. A program that sets all its QPs up alike gets one answer for all of them.
 */
#include <search.h>

#include "preload/library.h"

/* Under the lock. */
static void *asked; /* QPs whose options the program has asked for, until they connect */
static bool program_asks;

static int pointer_compare(const void *a, const void *b)
{
	return COMPARE((uintptr_t)a, (uintptr_t)b);
}

void role_note_ece(const struct ibv_qp *qp)
{
	pthread_mutex_lock(&tracked_lock);
	if (!tracked_find((uintptr_t)qp) && tsearch(qp, &asked, pointer_compare))
		program_asks = true;
	pthread_mutex_unlock(&tracked_lock);
}

static bool allows_atomics(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr = {};

	return !library()->query_qp(qp, &attr, IBV_QP_ACCESS_FLAGS, &init) &&
	       attr.qp_access_flags & IBV_ACCESS_REMOTE_ATOMIC;
}

bool role_is_receiver(struct ibv_qp *qp)
{
	bool was_asked, others_were;

	pthread_mutex_lock(&tracked_lock);
	was_asked = tdelete(qp, &asked, pointer_compare);
	others_were = program_asks;
	pthread_mutex_unlock(&tracked_lock);
	return !was_asked && (others_were || allows_atomics(qp));
}

void role_forget(const struct ibv_qp *qp)
{
	pthread_mutex_lock(&tracked_lock);
	tdelete(qp, &asked, pointer_compare);
	pthread_mutex_unlock(&tracked_lock);
}
