// SPDX-License-Identifier: GPL-2.0-only
/* The process's connected QPs, and who may touch each. */
#include <search.h>

#include "preload/library.h"

pthread_mutex_t tracked_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t tracked_changed = PTHREAD_COND_INITIALIZER;
struct queue tracked_all = { QUEUE_ALL, TAILQ_HEAD_INITIALIZER(tracked_all.list), 0 };
struct queue tracked_moving = { QUEUE_MOVING, TAILQ_HEAD_INITIALIZER(tracked_moving.list), 0 };

static void *tree;
static uint32_t last_id;

void queue_init(struct queue *queue, enum queue_kind kind)
{
	*queue = (struct queue){ .kind = kind };
	TAILQ_INIT(&queue->list);
}

void queue_add(struct queue *queue, struct tracked_qp *tracked)
{
	if (tracked->queued[queue->kind])
		return;
	tracked->queued[queue->kind] = true;
	TAILQ_INSERT_TAIL(&queue->list, tracked, entries[queue->kind]);
	queue->n++;
}

void queue_remove(struct queue *queue, struct tracked_qp *tracked)
{
	if (!tracked->queued[queue->kind])
		return;
	tracked->queued[queue->kind] = false;
	TAILQ_REMOVE(&queue->list, tracked, entries[queue->kind]);
	queue->n--;
}

static int tracked_compare(const void *left, const void *right)
{
	const struct tracked_qp *a = left, *b = right;

	return COMPARE(a->report.handle, b->report.handle);
}

struct tracked_qp *tracked_find(uint64_t handle)
{
	struct tracked_qp **found =
		tfind(&(struct tracked_qp){ .report.handle = handle }, &tree, tracked_compare);

	return found ? *found : NULL;
}

static bool tracked_insert(struct tracked_qp *tracked, const struct addr *local)
{
	tracked->state = (struct verbs_report){
		.version = VERBS_VERSION,
		.qpn = tracked->qp->qp_num,
		.id = ++last_id,
		.handle = (uintptr_t)tracked->qp,
	};
	tracked->report = tracked->state;
	tracked->link = link_get(local);
	if (!tracked->link || tracked_find(tracked->state.handle) || service_start() ||
	    !tsearch(tracked, &tree, tracked_compare))
		return false;
	queue_add(&tracked_all, tracked);
	return true;
}

struct tracked_qp *tracked_add(struct ibv_qp *qp, const struct addr *local)
{
	struct tracked_qp *tracked = calloc(1, sizeof(*tracked));
	bool added;

	if (!tracked)
		return NULL;
	tracked->qp = qp;
	tracked->context = qp->context;
	tracked->claimed = true;
	pthread_mutex_lock(&tracked_lock);
	added = tracked_insert(tracked, local);
	pthread_mutex_unlock(&tracked_lock);
	if (added)
		return tracked;
	free(tracked);
	return NULL;
}

static struct tracked_qp *shared_claim_locked(struct ibv_qp *qp)
{
	struct tracked_qp *tracked;

	while ((tracked = tracked_find((uintptr_t)qp)) && tracked->claimed)
		pthread_cond_wait(&tracked_changed, &tracked_lock);
	if (tracked)
		tracked->claimed = true;
	return tracked;
}

struct tracked_qp *shared_claim(struct ibv_qp *qp)
{
	struct tracked_qp *tracked;

	pthread_mutex_lock(&tracked_lock);
	tracked = shared_claim_locked(qp);
	pthread_mutex_unlock(&tracked_lock);
	return tracked;
}

/* Other contexts' QPs may be freed at any time, so this looks at our records alone. */
struct tracked_qp *shared_claim_any(const struct ibv_context *context)
{
	struct tracked_qp *tracked;

	pthread_mutex_lock(&tracked_lock);
	TAILQ_FOREACH(tracked, &tracked_all.list, entries[QUEUE_ALL])
		if (tracked->context == context)
			break;
	if (tracked)
		tracked = shared_claim_locked(tracked->qp);
	pthread_mutex_unlock(&tracked_lock);
	return tracked;
}

void tracked_publish(struct tracked_qp *tracked)
{
	if (!memcmp(&tracked->report, &tracked->state, sizeof(tracked->state)))
		return;
	tracked->report = tracked->state;
	if (tracked->link->fd >= 0)
		queue_add(&tracked->link->outbox, tracked);
}

void tracked_unclaim(struct tracked_qp *tracked)
{
	tracked_publish(tracked);
	if (tracked->paused || move_is_due(&tracked->order, &tracked->state))
		queue_add(&tracked_moving, tracked);
	else
		queue_remove(&tracked_moving, tracked);
	tracked->claimed = false;
	pthread_cond_broadcast(&tracked_changed);
}

void shared_release(struct tracked_qp *tracked)
{
	pthread_mutex_lock(&tracked_lock);
	tracked_unclaim(tracked);
	if (tracked->queued[QUEUE_OUTBOX])
		service_wake();
	pthread_mutex_unlock(&tracked_lock);
}

/* If the agent knows of it, it lives on in the outbox until the agent has been told. */
void tracked_drop(struct tracked_qp *tracked)
{
	pthread_mutex_lock(&tracked_lock);
	tdelete(tracked, &tree, tracked_compare);
	queue_remove(&tracked_all, tracked);
	queue_remove(&tracked_moving, tracked);
	tracked->report.phase = VERBS_GONE;
	if (tracked->told) {
		queue_add(&tracked->link->outbox, tracked);
	} else {
		queue_remove(&tracked->link->outbox, tracked);
		free(tracked);
	}
	service_wake();
	pthread_cond_broadcast(&tracked_changed);
	pthread_mutex_unlock(&tracked_lock);
}

/* In a child, where the threads that held claims or waited for them do not exist. */
void tracked_forget_all(void)
{
	tdestroy(tree, free);
	tree = NULL;
	queue_init(&tracked_all, QUEUE_ALL);
	queue_init(&tracked_moving, QUEUE_MOVING);
	pthread_cond_init(&tracked_changed, NULL);
}
