/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_FORMATS_SWITCH_NAMES_H
#define ROCEMP_FORMATS_SWITCH_NAMES_H

#include "model/hop_names.h"

#define SWITCH_NAMES_MAX (1U << 20)

/* Reads lines of "ADDRESS SWITCH [PORT]". After a failure there is nothing to free. */
int read_switch_names(struct switch_names *names, const char *path, struct error *err);

#endif
