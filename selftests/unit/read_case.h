/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_SELFTESTS_READ_CASE_H
#define ROCEMP_SELFTESTS_READ_CASE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "formats/hosts.h"
#include "formats/nccl.h"
#include "formats/slurm.h"

/* Reads @path and describes the result on @out, or fails. */
typedef int describe_fn(FILE *out, const char *path, const char *option, struct error *err);

/* @expected is the description, or "!" and a part of the error. */
struct read_case {
	const char *text, *expected, *option;
};

static inline void case_check_bytes(describe_fn *describe, const struct read_case *c, size_t len)
{
	int fd = memfd_create("input", 0), ret;
	char *path = xasprintf("/proc/self/fd/%d", fd), *found;
	struct error err = {};
	size_t size;
	FILE *out = open_memstream(&found, &size);

	assert_int_equal(write(fd, c->text, len), len);
	ret = describe(out, path, c->option, &err);
	fclose(out);
	if (*c->expected == '!' ? !ret || !strstr(err.text, c->expected + 1) :
				  ret || strcmp(found, c->expected) != 0)
		fail_msg("'%.200s' gave '%s%s', not '%s'", c->text, found, err.text, c->expected);
	free(found);
	free(path);
	close(fd);
}

static inline void case_check(describe_fn *describe, const char *text, const char *option,
			      const char *expected)
{
	case_check_bytes(describe, &(struct read_case){ text, expected, option }, strlen(text));
}

#endif
