/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_PSN_H
#define ROCEMP_LINUX_PSN_H

#include "linux/io.h"

/* Answers one query in the calling thread. It needs no loop, so the reader's io may be NULL. */
void psn_answer(struct psn_reader *reader, struct psn_query *query);

#endif
