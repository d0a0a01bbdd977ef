/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A BPF object that is built into the program. This uses only what libbpf has had since 0.3, and
 * no skeleton, because distributions' bpftool and libbpf often differ in age.
 */
#ifndef ROCEMP_LINUX_SYS_BPF_IMAGE_H
#define ROCEMP_LINUX_SYS_BPF_IMAGE_H

#include <bpf/libbpf.h>

/* These give NULL or -1, and set errno. */
struct bpf_object *image_open(const void *bytes, size_t size, const char *name);
int image_load(struct bpf_object *obj);

#define image_map_fd bpf_object__find_map_fd_by_name
#define image_program bpf_object__find_program_by_name

static inline int image_program_fd(const struct bpf_object *obj, const char *name)
{
	return bpf_program__fd(image_program(obj, name));
}

#endif
