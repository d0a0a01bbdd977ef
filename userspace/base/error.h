/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_BASE_ERROR_H
#define ROCEMP_BASE_ERROR_H

/* One line for the user: the cause, then the way out. */
struct error {
	char text[512];
};

/* Both return -1, so that a caller can return their result. */
int error_set(struct error *err, const char *fmt, ...) __attribute__((format(printf, 2, 3)));
int error_prefix(struct error *err, const char *fmt, ...) __attribute__((format(printf, 2, 3)));

#endif
