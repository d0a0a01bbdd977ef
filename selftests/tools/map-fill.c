// SPDX-License-Identifier: GPL-2.0-only
/* rocemp-map-fill DEV MAP fill|drain: takes all the room in a hash map of the packet actuator. */
#include <bpf/bpf.h>
#include <errno.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "linux/sys/attach.h"
#include "base/util.h"

/* A key starts with an address, and no peer has a multicast one. */
#define FILLER 0xff

static int map_open(const char *dev, const char *name, struct bpf_map_info *info)
{
	uint32_t len = sizeof(*info);
	struct attachment at;
	struct error err;
	int fd = -1;

	for (enum attach_hook hook = 0; fd < 0 && hook <= ATTACH_TC_EGRESS; hook++)
		if (attach_find(&at, if_nametoindex(dev), hook, name, &err) > 0)
			fd = attach_map_fd(&at, name);
	return fd < 0 || bpf_obj_get_info_by_fd(fd, info, &len) ? -1 : fd;
}

int main(int argc, char **argv)
{
	struct bpf_map_info info = {};
	int fd = argc == 4 ? map_open(argv[1], argv[2], &info) : -1;
	uint32_t count = info.max_entries;
	uint8_t *keys, *values;
	bool done;

	if (fd < 0) {
		fputs("Usage: rocemp-map-fill DEV MAP fill|drain, with the map in use\n", stderr);
		return 1;
	}
	keys = memset(xcalloc(count, info.key_size), FILLER, (size_t)count * info.key_size);
	values = xcalloc(count, info.value_size);
	for (uint32_t i = 0; i < count; i++)
		memcpy(keys + (size_t)i * info.key_size + sizeof(i), &i, sizeof(i));
	/* Each stops at the first key that does not fit, or is not there. */
	if (!strcmp(argv[3], "fill"))
		done = !bpf_map_update_batch(fd, keys, values, &count, NULL) || errno == E2BIG;
	else
		done = !bpf_map_delete_batch(fd, keys, &count, NULL) || errno == ENOENT;
	if (!done)
		perror(argv[2]);
	free(values);
	free(keys);
	return !done;
}
