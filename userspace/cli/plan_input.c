// SPDX-License-Identifier: GPL-2.0-only
#include "cli/plan_input.h"

#include "formats/hosts.h"
#include "lib/number.h"
#include "lib/size.h"
#include "model/pattern.h"
#include "model/rails.h"

int plan_input_option(struct plan_input *input, int option, struct error *err)
{
	input->wanted |= option >= INPUT_PATTERN;
	switch (option) {
	case INPUT_PATTERN:
		input->pattern = optarg;
		return 0;
	case INPUT_HOSTS:
		input->hosts_path = optarg;
		return 0;
	case INPUT_BYTES:
		return size_parse(&input->bytes, optarg, 1, err);
	case INPUT_FLOWS:
		input->flows_path = optarg;
		return 0;
	case INPUT_PINS:
		input->pins_path = optarg;
		return 0;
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

static int input_expand(struct plan_input *input, uint32_t nr_ranks, struct error *err)
{
	return pattern_expand(&input->flows, input->pattern, nr_ranks,
			      input->bytes ?: READ_DEFAULT_BYTES, err);
}

static void strays_warn(struct strays strays, const char *ends, const char *why)
{
	if (strays.n)
		fprintf(stderr, "rocemp: %zu flows are left out, such as from %s %u to %u: %s\n",
			strays.n, ends, strays.src, strays.dst, why);
}

/* Takes @rails->nics. */
static int input_expand_rails(struct plan_input *input, struct rails *rails, uint32_t nr_ranks,
			      struct error *err)
{
	int ret = input_expand(input, nr_ranks, err);

	if (!ret && input->flows.n * rails->nr_rails > PATTERN_MAX_FLOWS)
		ret = error_set(err, "on %u rails the pattern has over %u flows; give fewer ranks",
				rails->nr_rails, PATTERN_MAX_FLOWS);
	if (!ret)
		strays_warn(rails_stripe(rails, &input->flows), "rank", "they share no rail");
	free(rails->nics);
	return ret;
}

static int input_expand_hosts(struct plan_input *input, const struct names *hosts,
			      struct error *err)
{
	struct names nics;
	struct rails rails = { .nr_rails = hosts_list_nics(&nics, hosts) };
	int ret = 0;

	rails.nics = xcalloc(nics.n, sizeof(*rails.nics));
	for (size_t i = 0; i < nics.n && !ret; i++) {
		rails.nics[i] = RAIL_NONE;
		if (nics.at[i] && tree_find(&input->tree, nics.at[i], &rails.nics[i], err))
			ret = error_prefix(err, "%s:%u: ", input->hosts_path, nics.lines.at[i]);
	}
	names_free(&nics);
	if (!ret)
		return input_expand_rails(input, &rails, hosts->n, err);
	free(rails.nics);
	return -1;
}

static int input_expand_everywhere(struct plan_input *input, struct error *err)
{
	const struct tree *tree = &input->tree;
	struct rails rails;

	if (tree->topo.rails) {
		rails_of_tree(&rails, &tree->topo);
		return input_expand_rails(input, &rails, topo_nr_hosts(&tree->topo), err);
	}
	if (!tree->names.n)
		return input_expand(input, tree->topo.nr_endpoints, err);
	if (input_expand(input, tree->endpoints.n, err))
		return -1;
	vec_for_each(flow, &input->flows) {
		flow->src = tree->endpoints.at[flow->src];
		flow->dst = tree->endpoints.at[flow->dst];
	}
	return 0;
}

static int input_read_traffic(struct plan_input *input, struct error *err)
{
	struct names hosts;
	int ret;

	if (input->flows_path)
		ret = read_flows(&input->flows, &hosts, input->flows_path, err) ||
		      tree_place(&input->tree, &input->flows, &hosts, input->flows_path, err);
	else if (input->hosts_path)
		ret = read_hosts(&hosts, input->hosts_path, err) ||
		      input_expand_hosts(input, &hosts, err);
	else
		return input_expand_everywhere(input, err);
	names_free(&hosts);
	return ret;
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
	vec_free(&input->pins);
	vec_free(&input->flows);
	tree_free(&input->tree);
}
