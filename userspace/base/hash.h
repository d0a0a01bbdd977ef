/* SPDX-License-Identifier: GPL-2.0-only */
/* uthash, which ends the process as xcalloc() does when memory runs out. */
#ifndef ROCEMP_BASE_HASH_H
#define ROCEMP_BASE_HASH_H

#include "base/util.h"

#define uthash_malloc(size) xcalloc(1, size)
#define uthash_fatal(text) abort()

#include <uthash.h>

/* In the order in which they were added. The body may remove the entry that it is at. */
#define hash_for_each(type, each, head)                                             \
	for (type *each = (head), *each##_next = each ? each->hh.next : NULL; each; \
	     each = each##_next, each##_next = each ? each->hh.next : NULL)

#endif
