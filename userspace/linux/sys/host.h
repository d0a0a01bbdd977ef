/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_SYS_HOST_H
#define ROCEMP_LINUX_SYS_HOST_H

/* What this machine's kernel and drivers allow, as far as reading can tell. */

#include <stdbool.h>

#include "base/error.h"

bool host_has_module(void);
/* As under Secure Boot. */
bool host_needs_signatures(void);
/* MLNX_OFED or DOCA has replaced the kernel's RDMA core. */
bool host_has_vendor_stack(void);
/* Why the module may not be loaded, and how to load it. Gives -1. */
int host_explain_no_module(struct error *why);

#endif
