/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_FORMATS_FLOWS_H
#define ROCEMP_FORMATS_FLOWS_H

#include "formats/names.h"
#include "model/flow.h"

#define READ_MAX_FLOWS (1U << 24)
#define READ_DEFAULT_BYTES (1U << 20)

/*
 * The flows' src and dst index @hosts, which lists each name once, in order of first sight. Both
 * are overwritten, and are empty on failure.
 */
int read_flows(struct flows *flows, struct names *hosts, const char *path, struct error *err);

#endif
