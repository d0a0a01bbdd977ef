// SPDX-License-Identifier: GPL-2.0-only
#include "model/path.h"

#include "lib/util.h"

static size_t paths_hops_size(const struct paths *paths)
{
	return sizeof(*paths->hops) * paths->n * paths->nr_hops;
}

int paths_find_port(const struct paths *paths, uint16_t roce_port)
{
	for (uint32_t i = 0; paths->ports && i < paths->n; i++)
		if (paths->ports[i][PORT_ROCE] == roce_port)
			return i;
	return -1;
}

int paths_find_hops(const struct paths *paths, const struct addr *hops, uint32_t nr_hops)
{
	for (uint32_t i = 0; nr_hops == paths->nr_hops && i < paths->n; i++)
		if (!memcmp(path_hops(paths, i), hops, nr_hops * sizeof(*hops)))
			return i;
	return -1;
}

bool paths_equal(const struct paths *a, const struct paths *b)
{
	return a->n == b->n && (!a->n || (a->nr_hops == b->nr_hops &&
					  !memcmp(a->hops, b->hops, paths_hops_size(a))));
}

bool paths_identical(const struct paths *a, const struct paths *b)
{
	return paths_equal(a, b) &&
	       (!a->n || !memcmp(a->ports, b->ports, a->n * sizeof(*a->ports)));
}

void paths_copy(struct paths *to, const struct paths *from)
{
	*to = (struct paths){ .n = from->n, .nr_hops = from->nr_hops };
	if (!from->n)
		return;
	to->hops = memcpy(xcalloc(1, paths_hops_size(from)), from->hops, paths_hops_size(from));
	if (from->ports)
		to->ports = memcpy(xcalloc(from->n, sizeof(*to->ports)), from->ports,
				   from->n * sizeof(*to->ports));
}

void paths_free(struct paths *paths)
{
	free(paths->hops);
	free(paths->ports);
	*paths = (struct paths){};
}
