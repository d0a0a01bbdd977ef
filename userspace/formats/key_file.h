/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_FORMATS_KEY_FILE_H
#define ROCEMP_FORMATS_KEY_FILE_H

#include "base/error.h"
#include "base/key.h"

/* The file is private, and holds one line of text besides comments. No error quotes it. */
int read_key(struct key *key, const char *path, struct error *err);

#endif
