/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_SYSFS_H
#define ROCEMP_SYSFS_H

#include <linux/kobject.h>

/* Of the kobject in struct rocemp_dev. */
extern const struct kobj_type rocemp_sysfs_type;

#endif
