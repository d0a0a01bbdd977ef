/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_BASE_VERSION_H
#define ROCEMP_BASE_VERSION_H

/* ROCEMP_VERSION is defined beside the module, because DKMS gets only that directory. */
#include "kmod/version.h"

#endif
