// SPDX-License-Identifier: GPL-2.0-only
#include "linux/sys/bpf_image.h"

#include <errno.h>
#include <string.h>

struct bpf_object *image_open(const void *bytes, size_t size, const char *name)
{
	DECLARE_LIBBPF_OPTS(bpf_object_open_opts, opts, .object_name = name);
	struct bpf_program *program;
	struct bpf_object *obj;
	long error;

	/* libbpf would add pages to our one line. */
	libbpf_set_print(NULL);
	obj = bpf_object__open_mem(bytes, size, &opts);
	error = libbpf_get_error(obj);
	if (error) {
		errno = (int)-error;
		return NULL;
	}
	/* Before 0.6, libbpf did not know this section. */
	bpf_object__for_each_program(program, obj)
		if (!strcmp(bpf_program__section_name(program), "tc"))
			bpf_program__set_type(program, BPF_PROG_TYPE_SCHED_CLS);
	return obj;
}

int image_load(struct bpf_object *obj)
{
	int ret = bpf_object__load(obj);

	if (ret)
		errno = -ret < __LIBBPF_ERRNO__START ? -ret : EINVAL;
	return ret ? -1 : 0;
}
