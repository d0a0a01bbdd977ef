// SPDX-License-Identifier: GPL-2.0-only
/* The process's connected QPs, and who may touch each. */
#include <search.h>

#include "preload/library.h"

pthread_mutex_t held_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t held_changed = PTHREAD_COND_INITIALIZER;
struct queue held_all = { QUEUE_ALL, TAILQ_HEAD_INITIALIZER(held_all.list), 0 };
struct queue held_moving = { QUEUE_MOVING, TAILQ_HEAD_INITIALIZER(held_moving.list), 0 };

static void *tree;
static uint32_t last_id;

void queue_init(struct queue *queue, enum queue_kind kind)
{
	*queue = (struct queue){ .kind = kind };
	TAILQ_INIT(&queue->list);
}

void queue_add(struct queue *queue, struct held *held)
{
	if (held->queued[queue->kind])
		return;
	held->queued[queue->kind] = true;
	TAILQ_INSERT_TAIL(&queue->list, held, entries[queue->kind]);
	queue->n++;
}

void queue_remove(struct queue *queue, struct held *held)
{
	if (!held->queued[queue->kind])
		return;
	held->queued[queue->kind] = false;
	TAILQ_REMOVE(&queue->list, held, entries[queue->kind]);
	queue->n--;
}

static int held_compare(const void *left, const void *right)
{
	const struct held *a = left, *b = right;

	return COMPARE(a->report.handle, b->report.handle);
}

struct held *held_find(uint64_t handle)
{
	struct held **found = tfind(&(struct held){ .report.handle = handle }, &tree, held_compare);

	return found ? *found : NULL;
}

static bool held_insert(struct held *held, const struct addr *local)
{
	held->state = (struct verbs_report){
		.version = VERBS_VERSION,
		.qpn = held->qp->qp_num,
		.id = ++last_id,
		.handle = (uintptr_t)held->qp,
	};
	held->report = held->state;
	held->link = link_get(local);
	if (!held->link || held_find(held->state.handle) || service_start() ||
	    !tsearch(held, &tree, held_compare))
		return false;
	queue_add(&held_all, held);
	return true;
}

struct held *held_add(struct ibv_qp *qp, const struct addr *local)
{
	struct held *held = calloc(1, sizeof(*held));
	bool added;

	if (!held)
		return NULL;
	held->qp = qp;
	held->context = qp->context;
	held->claimed = true;
	pthread_mutex_lock(&held_lock);
	added = held_insert(held, local);
	pthread_mutex_unlock(&held_lock);
	if (added)
		return held;
	free(held);
	return NULL;
}

static struct held *held_claim_locked(struct ibv_qp *qp)
{
	struct held *held;

	while ((held = held_find((uintptr_t)qp)) && held->claimed)
		pthread_cond_wait(&held_changed, &held_lock);
	if (held)
		held->claimed = true;
	return held;
}

struct held *held_claim(struct ibv_qp *qp)
{
	struct held *held;

	pthread_mutex_lock(&held_lock);
	held = held_claim_locked(qp);
	pthread_mutex_unlock(&held_lock);
	return held;
}

/* Other contexts' QPs may be freed at any time, so this looks at our records alone. */
struct held *held_claim_any(const struct ibv_context *context)
{
	struct held *held;

	pthread_mutex_lock(&held_lock);
	TAILQ_FOREACH(held, &held_all.list, entries[QUEUE_ALL])
		if (held->context == context)
			break;
	if (held)
		held = held_claim_locked(held->qp);
	pthread_mutex_unlock(&held_lock);
	return held;
}

void held_publish(struct held *held)
{
	if (!memcmp(&held->report, &held->state, sizeof(held->state)))
		return;
	held->report = held->state;
	if (held->link->fd >= 0)
		queue_add(&held->link->outbox, held);
}

void held_unclaim(struct held *held)
{
	held_publish(held);
	if (held->paused || move_is_due(&held->order, &held->state))
		queue_add(&held_moving, held);
	else
		queue_remove(&held_moving, held);
	held->claimed = false;
	pthread_cond_broadcast(&held_changed);
}

void held_release(struct held *held)
{
	pthread_mutex_lock(&held_lock);
	held_unclaim(held);
	if (held->queued[QUEUE_OUTBOX])
		service_wake();
	pthread_mutex_unlock(&held_lock);
}

/* If the agent knows of it, it lives on in the outbox until the agent has been told. */
void held_drop(struct held *held)
{
	pthread_mutex_lock(&held_lock);
	tdelete(held, &tree, held_compare);
	queue_remove(&held_all, held);
	queue_remove(&held_moving, held);
	held->report.phase = VERBS_GONE;
	if (held->told) {
		queue_add(&held->link->outbox, held);
	} else {
		queue_remove(&held->link->outbox, held);
		free(held);
	}
	service_wake();
	pthread_cond_broadcast(&held_changed);
	pthread_mutex_unlock(&held_lock);
}

/* In a child, where the threads that held claims or waited for them do not exist. */
void held_forget_all(void)
{
	tdestroy(tree, free);
	tree = NULL;
	queue_init(&held_all, QUEUE_ALL);
	queue_init(&held_moving, QUEUE_MOVING);
	pthread_cond_init(&held_changed, NULL);
}
