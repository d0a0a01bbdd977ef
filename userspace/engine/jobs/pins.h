/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_JOBS_PINS_H
#define ROCEMP_ENGINE_JOBS_PINS_H

#include "engine/state/state.h"

/* "path pin", and with no port "path unpin". */
int handle_pin(struct request *request);

#endif
