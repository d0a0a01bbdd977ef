// SPDX-License-Identifier: GPL-2.0-only
#include "cli/tree.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "formats/hosts.h"
#include "formats/slurm.h"
#include "base/number.h"

void tree_option(struct tree *tree, int option)
{
	if (option == TREE_TOPOLOGY)
		tree->spec = optarg;
	else if (option == TREE_NAMES)
		tree->names_path = optarg;
	else if (option == TREE_SLURM)
		tree->slurm_path = optarg;
	else if (option == TREE_SPINES)
		tree->spines = optarg;
}

static int tree_index_names(struct tree *tree, struct error *err)
{
	vec_for_each(name, &tree->names) {
		if (!*name)
			continue;
		if (name_set_add(&tree->known, *name) < tree->endpoints.n)
			return error_set(err, "%s: host '%.64s' stands twice; name each host once",
					 tree->names_path ?: tree->slurm_path, *name);
		*vec_push(&tree->endpoints) = name - tree->names.at;
	}
	return 0;
}

static int tree_load_spec(struct tree *tree, struct error *err)
{
	if (tree->spines)
		return error_set(err, "--spines goes with --slurm; a SPEC gives its own");
	if (topo_parse(&tree->topo, tree->spec, err))
		return -1;
	if (!tree->names_path)
		return 0;
	if (read_hosts(&tree->names, tree->names_path, err))
		return -1;
	if (tree->names.n != tree->topo.nr_endpoints)
		return error_set(err, "%s names %zu hosts and the topology has %u; name them all",
				 tree->names_path, tree->names.n, tree->topo.nr_endpoints);
	return 0;
}

static int tree_load_slurm(struct tree *tree, const struct fit_request *request, struct error *err)
{
	if (tree->names_path)
		return error_set(err, "--names goes with --topology; Slurm's file gives its own");
	if (read_slurm_topology(&tree->topo, &tree->names, &tree->details, tree->slurm_path,
				request, err))
		return -1;
	if (tree->details.nr_loose)
		fprintf(stderr,
			"rocemp: %s: hosts that are not under its top switches are left out: %u\n",
			tree->slurm_path, tree->details.nr_loose);
	return 0;
}

static int tree_load_as(struct tree *tree, const struct fit_request *request, struct error *err)
{
	if (!tree->spec == !tree->slurm_path)
		return error_set(err, "give either --topology SPEC or --slurm FILE");
	if (tree->spec ? tree_load_spec(tree, err) : tree_load_slurm(tree, request, err))
		return -1;
	return tree_index_names(tree, err);
}

int tree_load(struct tree *tree, struct error *err)
{
	return tree_load_as(
		tree, &(struct fit_request){ .spines = tree->spines, .skip_loose = true }, err);
}

int tree_load_for(struct tree *tree, const struct names *job, struct error *err)
{
	return tree_load_as(tree, &(struct fit_request){ .spines = tree->spines, .job = job }, err);
}

void tree_free(struct tree *tree)
{
	tree_details_free(&tree->details);
	vec_free(&tree->endpoints);
	name_set_free(&tree->known);
	names_free(&tree->names);
	topo_free(&tree->topo);
}

void tree_drop_padding(struct tree *tree)
{
	struct topo *topo = &tree->topo;

	for (unsigned int l = 0; l < topo->height && tree->endpoints.n < tree->names.n; l++) {
		uint32_t nr_cables = topo->planes[l] * topo_nr_uplinks(topo, l);

		for (uint32_t first = 0; first < topo->nr_endpoints; first += topo->span[l]) {
			uint32_t cable = topo->first_cable[l] + first / topo->span[l] * nr_cables;
			bool empty = true;

			for (uint32_t i = 0; i < topo->span[l] && empty; i++)
				empty = !tree_name(tree, first + i);
			for (uint32_t i = 0; i < nr_cables && empty; i++)
				topo_set_speed(topo, cable + i, 0);
		}
	}
}

static int tree_find_number(const struct tree *tree, const char *host, uint32_t *endpoint,
			    struct error *err)
{
	const char *digits = host + (tolower((unsigned char)*host) == 'h');
	uint32_t last = tree->topo.nr_endpoints - 1;
	uint64_t number;

	if (number_parse(&number, digits, 0, last, "host", err))
		return error_set(err,
				 "host '%.64s' is not in the topology, which has hosts 0 to %u; "
				 "use those numbers, or name them with --names",
				 host, last);
	*endpoint = number;
	return 0;
}

int tree_find(const struct tree *tree, const char *host, uint32_t *endpoint, struct error *err)
{
	uint32_t id;

	if (!tree->names.n)
		return tree_find_number(tree, host, endpoint, err);
	if (name_check(host, err))
		return -1;
	id = name_set_find(&tree->known, host);
	if (id == INTERN_NONE && name_set_find(&tree->details.hosts, host) != INTERN_NONE)
		return error_set(err, "host '%.64s' has several ports; name one, as in %.64s.rail0",
				 host, host);
	if (id == INTERN_NONE)
		return error_set(err, "host '%.64s' is not in %s; spell it as it stands there",
				 host, tree->names_path ?: tree->slurm_path);
	*endpoint = tree->endpoints.at[id];
	return 0;
}

bool tree_find_rails(const struct tree *tree, const struct names *names, struct rails *rails)
{
	const struct rails *all = &tree->details.rails;
	size_t n = all->nr_rails;

	if (!n)
		return false;
	*rails = (struct rails){ n, xcalloc(names->n * n, sizeof(*rails->nics)) };
	for (size_t i = 0; i < names->n; i++) {
		uint32_t host = name_set_find(&tree->details.hosts, names->at[i]);

		if (host == INTERN_NONE) {
			free(rails->nics);
			return false;
		}
		memcpy(&rails->nics[i * n], &all->nics[host * n], n * sizeof(*rails->nics));
	}
	return true;
}

int tree_place(const struct tree *tree, struct flows *flows, const struct names *hosts,
	       const char *path, struct error *err)
{
	uint32_t *endpoints = xcalloc(hosts->n, sizeof(*endpoints));
	int ret = 0;

	for (size_t i = 0; i < hosts->n && !ret; i++)
		if (tree_find(tree, hosts->at[i], &endpoints[i], err))
			ret = error_prefix(err, "%s:%u: ", path, hosts->lines.at[i]);
	for (size_t f = 0; f < flows->n && !ret; f++) {
		flows->at[f].src = endpoints[flows->at[f].src];
		flows->at[f].dst = endpoints[flows->at[f].dst];
	}
	free(endpoints);
	return ret;
}
