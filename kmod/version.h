/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_VERSION_H
#define ROCEMP_VERSION_H

/* The release of the module, the programs and the packages. debian/rules checks its changelog. */
#define ROCEMP_VERSION "0.2"

#endif
