// SPDX-License-Identifier: GPL-2.0-only
#include "cli/plan_input.h"

#include <inttypes.h>

#include "cli/memory.h"
#include "formats/hosts.h"
#include "base/number.h"
#include "base/size.h"
#include "model/pattern.h"

/*
 * What planning takes, in bytes, measured and rounded up. Each flow is kept with its route. The
 * phase at hand is also laid out link by link, or, for the simpler schemes, only timed.
 */
#define MEMORY_FIXED (16U << 20)
#define MEMORY_A_FLOW 128
#define MEMORY_TO_TIME 96
#define MEMORY_TO_LAY_OUT(height) (112 + 40 * (height))

int plan_input_option(struct plan_input *input, int option, struct error *err)
{
	input->wanted |= option >= INPUT_PATTERN;
	switch (option) {
	case INPUT_PATTERN:
		pattern_join(&input->pattern, optarg);
		return 0;
	case INPUT_HOSTS:
		return cli_take_path(&input->hosts_path, "--hosts", err);
	case INPUT_BYTES:
		return size_parse(&input->bytes, optarg, 1, err);
	case INPUT_FLOWS:
		return cli_take_path(&input->flows_path, "--flows", err);
	case INPUT_PINS:
		return cli_take_path(&input->pins_path, "--pins", err);
	case INPUT_SCHEME:
		input->request.scheme = optarg;
		return plan_scheme_kind(optarg, err) < 0 ? -1 : 0;
	case INPUT_SEED:
		return number_parse(&input->request.seed, optarg, 0, UINT32_MAX, "--seed", err);
	case INPUT_FIXED_QPS:
		input->request.fixed_qps = true;
		return 0;
	default:
		tree_option(&input->tree, option);
		return 0;
	}
}

/* An allocation that fails ends the process, so work that cannot fit is refused first. */
static int input_check_memory(const struct plan_input *input, const struct pattern_size *size,
			      struct error *err)
{
	bool global = plan_scheme_kind(input->request.scheme, err) == SCHEME_GLOBAL;
	uint64_t at_once = input->request.fixed_qps ? size->nr_flows : size->largest_phase;
	uint64_t each = global ? MEMORY_TO_LAY_OUT(input->tree.topo.height) : MEMORY_TO_TIME;
	uint64_t need = MEMORY_FIXED + size->nr_flows * MEMORY_A_FLOW + at_once * each;
	uint64_t limit = memory_limit();

	if (need <= limit)
		return 0;
	return error_set(err,
			 "%zu flows need about %" PRIu64 " MiB of memory, and this process may use "
			 "%" PRIu64 " MiB; give fewer ranks, or more memory",
			 size->nr_flows, need >> 20, limit >> 20);
}

static int input_check_flows(const struct plan_input *input, uint32_t nr_rails, struct error *err)
{
	struct pattern_size size = { .nr_flows = input->flows.n * nr_rails };
	uint32_t *counts;

	if (size.nr_flows > READ_MAX_FLOWS)
		return error_set(err, "on %u rails, %s has over %u flows; split the job", nr_rails,
				 input->flows_path, READ_MAX_FLOWS);
	counts = xcalloc(input->flows.n, sizeof(*counts));
	vec_for_each(flow, &input->flows) {
		counts[flow->phase] += nr_rails;
		size.largest_phase = MAX(size.largest_phase, counts[flow->phase]);
	}
	free(counts);
	return input_check_memory(input, &size, err);
}

static void strays_warn(struct strays strays, const char *ends, const char *why)
{
	if (strays.n)
		fprintf(stderr, "rocemp: %zu flows are left out, such as from %s %u to %u: %s\n",
			strays.n, ends, strays.src, strays.dst, why);
}

int plan_input_expand(struct flows *flows, const struct plan_input *input, const char *pattern,
		      uint32_t nr_ranks, const struct rails *rails, struct error *err)
{
	struct pattern_request request = {
		.spec = pattern,
		.nr_ranks = nr_ranks,
		.bytes = input->bytes ?: READ_DEFAULT_BYTES,
		.rails = rails,
		.max_flows = input->max_flows,
	};
	struct pattern_size size;

	if (pattern_measure(&size, &request, err) || input_check_memory(input, &size, err) ||
	    pattern_place(flows, &size, &request, err))
		return -1;
	strays_warn(size.strays, "rank", "they share no rail");
	return 0;
}

static int input_expand(struct plan_input *input, uint32_t nr_ranks, const struct rails *rails,
			struct error *err)
{
	return plan_input_expand(&input->flows, input, input->pattern, nr_ranks, rails, err);
}

/* A hosts file that names no NICs leaves it to the tree to say which ports a host has. */
static int input_place_hosts(struct plan_input *input, const struct names *hosts,
			     const struct host_nics *nics, struct error *err)
{
	struct rails rails;
	bool names_nics = false;
	int ret;

	vec_for_each(list, &hosts->rails)
		names_nics |= !!*list;
	if (names_nics || !tree_find_rails(&input->tree, hosts, &rails))
		return input_expand(input, hosts->n, &nics->rails, err) ?:
			       tree_place(&input->tree, &input->flows, &nics->set.names,
					  input->hosts_path, err);
	ret = input_expand(input, hosts->n, &rails, err);
	free(rails.nics);
	return ret;
}

static int input_load_hosts(struct plan_input *input, struct error *err)
{
	struct host_nics nics = {};
	struct names hosts;
	int ret = read_hosts(&hosts, input->hosts_path, err);

	ret = ret ?: hosts_index_nics(&nics, &hosts, READ_MAX_HOSTS, err);
	ret = ret ?: tree_load_for(&input->tree, &nics.set.names, err);
	ret = ret ?: input_place_hosts(input, &hosts, &nics, err);
	host_nics_free(&nics);
	names_free(&hosts);
	return ret;
}

static int input_place_flows(struct plan_input *input, const struct names *hosts, struct error *err)
{
	struct rails rails;
	int ret;

	if (!tree_find_rails(&input->tree, hosts, &rails))
		return input_check_flows(input, 1, err) ?:
			       tree_place(&input->tree, &input->flows, hosts, input->flows_path,
					  err);
	ret = input_check_flows(input, rails.nr_rails, err);
	if (!ret)
		strays_warn(rails_stripe(&rails, &input->flows), "host", "they share no rail");
	free(rails.nics);
	return ret;
}

static int input_load_flows(struct plan_input *input, struct error *err)
{
	struct names hosts;
	int ret = read_flows(&input->flows, &hosts, input->flows_path, err);

	ret = ret ?: tree_load_for(&input->tree, &hosts, err);
	ret = ret ?: input_place_flows(input, &hosts, err);
	names_free(&hosts);
	return ret;
}

static int input_load_everywhere(struct plan_input *input, struct error *err)
{
	const struct tree *tree = &input->tree;
	struct rails rails;
	int ret;

	if (tree_load_for(&input->tree, NULL, err))
		return -1;
	if (tree->details.rails.nr_rails)
		return input_expand(input, tree->details.hosts.names.n, &tree->details.rails, err);
	if (tree->topo.rails) {
		rails_of_tree(&rails, &tree->topo);
		ret = input_expand(input, topo_nr_hosts(&tree->topo), &rails, err);
		free(rails.nics);
		return ret;
	}
	if (!tree->names.n)
		return input_expand(input, tree->topo.nr_endpoints, NULL, err);
	if (input_expand(input, tree->endpoints.n, NULL, err))
		return -1;
	vec_for_each(flow, &input->flows) {
		flow->src = tree->endpoints.at[flow->src];
		flow->dst = tree->endpoints.at[flow->dst];
	}
	return 0;
}

static int input_read_traffic(struct plan_input *input, struct error *err)
{
	if (input->flows_path)
		return input_load_flows(input, err);
	return input->hosts_path ? input_load_hosts(input, err) : input_load_everywhere(input, err);
}

static int input_find_host(const void *tree, const char *host, uint32_t *endpoint,
			   struct error *err)
{
	return tree_find(tree, host, endpoint, err);
}

static int input_read_pins(struct plan_input *input, struct error *err)
{
	const struct host_lookup lookup = { &input->tree.topo, input_find_host, &input->tree };

	return read_pins(&input->pins, &input->flows, input->pins_path, &lookup, err);
}

int plan_input_load(struct plan_input *input, struct error *err)
{
	if (!input->pattern == !input->flows_path)
		return error_set(err, "give either --pattern P or --flows FILE");
	if (input->flows_path && (input->hosts_path || input->bytes))
		return error_set(err, "%s goes with --pattern; a flows file gives its own",
				 input->hosts_path ? "--hosts" : "--bytes");
	if (input_read_traffic(input, err) || (input->pins_path && input_read_pins(input, err)))
		return -1;
	if (input->tree.topo.split)
		strays_warn(rails_keep_to_planes(&input->tree.topo, &input->flows), "port",
			    "their planes do not meet");
	input->request.topo = &input->tree.topo;
	input->request.flows = &input->flows;
	input->request.scheme = input->request.scheme ?: PLAN_DEFAULT_SCHEME;
	return 0;
}

void plan_input_free(struct plan_input *input)
{
	free(input->pattern);
	vec_free(&input->pins);
	vec_free(&input->flows);
	tree_free(&input->tree);
}
