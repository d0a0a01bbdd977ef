/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_REFLECTOR_H
#define ROCEMP_LINUX_REFLECTOR_H

#include "engine/io.h"

/* Closes one that a killed agent left. Gives 1 if there was one, 0 if not, or -1. */
int reflector_clear(const struct nic *nic, struct error *err);
/* Takes an address, or ADDRESS/LENGTH. */
int allowance_parse(struct allowance *allowance, const char *text, struct error *err);

#endif
