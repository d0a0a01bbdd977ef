// SPDX-License-Identifier: GPL-2.0-only
#include "cli/memory.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/util.h"
#include "linux/sys/word.h"

static uint64_t rlimit_bytes(int resource)
{
	struct rlimit limit;

	return getrlimit(resource, &limit) ? UINT64_MAX : limit.rlim_cur;
}

/* Slurm sets its limit on the job's cgroup, which is above that of the process. Changes @path. */
static uint64_t cgroup_bytes(char *path)
{
	uint64_t least = UINT64_MAX;
	char *slash;

	do {
		struct word max = file_word(xasprintf("/sys/fs/cgroup%s/memory.max", path));
		uint64_t bytes = strtoull(max.text, NULL, 10);

		if (bytes)
			least = MIN(least, bytes);
		slash = strrchr(path, '/');
		if (slash)
			*slash = '\0';
	} while (slash);
	return least;
}

uint64_t memory_limit(void)
{
	uint64_t limit = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	FILE *file = fopen("/proc/self/cgroup", "re");
	char line[1024];

	while (file && fgets(line, sizeof(line), file)) {
		uint64_t bytes = UINT64_MAX;

		*strchrnul(line, '\n') = '\0';
		if (!strncmp(line, "0::", strlen("0::")))
			bytes = cgroup_bytes(line + strlen("0::"));
		limit = MIN(limit, bytes);
	}
	if (file)
		fclose(file);
	return MIN(limit, MIN(rlimit_bytes(RLIMIT_AS), rlimit_bytes(RLIMIT_DATA)));
}
