// SPDX-License-Identifier: GPL-2.0-only
/* Runs the program that answers other hosts' probes on one NIC. */
#include "linux/reflector.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <math.h>

#include "base/number.h"
#include "linux/io.h"
#include "linux/sys/attach.h"
#include "linux/sys/bpf_image.h"
#include "linux/sys/netns.h"
#include "reflect.image.h"

#define CONFIG_MAP "reflect_config"
#define XDP_PROGRAM "rocemp_echo_xdp"
#define IPV4_BITS 32
#define LOAD_SLOTS 128
/* Senders are asked to thin out above the first load, and go unanswered above the second. */
#define THIN_LOAD 1.25
#define MAX_LOAD 1.5

struct reflector {
	struct bpf_object *bpf;
	struct attachment at;
	struct error why_tc;
	struct reflect_config config;
	VEC(struct allowance) allowed; /* sorted */
	uint64_t offered, offered_ns; /* small probes that wanted a reply, by that time */
};

#define reflector_map(reflector, name) image_map_fd((reflector)->bpf, "reflect_" #name)
#define reflector_counter(reflector, counter) \
	attach_counter(reflector_map(reflector, counts), counter)

static void config_write(const struct reflector *reflector)
{
	bpf_map_update_elem(reflector_map(reflector, config), &(uint32_t){ 0 }, &reflector->config,
			    BPF_ANY);
}

static void allowed_clear(const struct reflector *reflector)
{
	int fd = reflector_map(reflector, allowed);
	struct reflect_prefix key;

	while (!bpf_map_get_next_key(fd, NULL, &key) && !bpf_map_delete_elem(fd, &key))
		;
}

static int reflector_adopt(struct reflector *reflector, struct error *err)
{
	struct reflect_config found = {};

	if (attach_share_maps(&reflector->at, reflector->bpf, err))
		return error_prefix(err, "the reflector at %s ",
				    attach_hook_name(reflector->at.hook));
	bpf_map_lookup_elem(reflector_map(reflector, config), &(uint32_t){ 0 }, &found);
	if (found.abi && found.abi != REFLECT_ABI)
		return error_set(err, "the reflector at %s is of version %u, not %u; remove it",
				 attach_hook_name(reflector->at.hook), found.abi, REFLECT_ABI);
	reflector->config.owned = found.owned;
	error_set(&reflector->why_tc, "it was there already");
	allowed_clear(reflector);
	return 0;
}

static int reflector_open_image(struct reflector *reflector, struct error *err)
{
	bpf_object__close(reflector->bpf);
	reflector->bpf = image_open(reflect_image, sizeof(reflect_image), "reflect_bpf");
	return reflector->bpf ? 0 : error_set(err, "cannot open the reflector's BPF object: %m");
}

/* The XDP program needs the helpers of Linux 5.18. Gives 1 if it is loaded too, 0 if not, or -1. */
static int reflector_load(struct reflector *reflector, struct error *err)
{
	if (!image_load(reflector->bpf))
		return 1;
	error_set(&reflector->why_tc, "the kernel is too old for the XDP program");
	if (reflector_open_image(reflector, err))
		return -1;
	bpf_program__set_autoload(image_program(reflector->bpf, XDP_PROGRAM), false);
	if (!image_load(reflector->bpf))
		return 0;
	return error_set(err, "cannot load the reflector: %m; %s",
			 errno == EPERM ? "run as root, or grant CAP_SYS_ADMIN" :
					  "it needs Linux 5.10 or later");
}

static int reflector_attach(struct reflector *reflector, const struct nic *nic, struct error *err)
{
	int has_xdp = reflector_load(reflector, err);

	if (has_xdp < 0)
		return -1;
	reflector->config.owned = true;
	config_write(reflector);
	/* Some drivers close and reopen the NIC to attach XDP, which would break its QPs. */
	if (nic->offloaded)
		reflector->why_tc = (struct error){};
	else if (has_xdp &&
		 !attach_add(&reflector->at, nic->ifindex, attach_xdp_hook(nic_port_name(nic)),
			     image_program_fd(reflector->bpf, XDP_PROGRAM), &reflector->why_tc))
		return 0;
	return attach_add(&reflector->at, nic->ifindex, ATTACH_TC_INGRESS,
			  image_program_fd(reflector->bpf, "rocemp_echo_tc"), err);
}

/* In the order that a packet meets them: the first one takes every probe. */
static int reflector_start(struct reflector *reflector, const struct nic *nic, struct error *err)
{
	for (enum attach_hook hook = 0; hook <= ATTACH_TC_INGRESS; hook++) {
		int found = attach_find(&reflector->at, nic->ifindex, hook, CONFIG_MAP, err);

		if (found)
			return found < 0 ? -1 : reflector_adopt(reflector, err);
	}
	return reflector_attach(reflector, nic, err);
}

static void config_set_local(struct reflect_config *config, int n, const struct addr *local,
			     const struct key *key)
{
	struct passes passes = key_passes(key, local);

	memcpy(config->local[n], local, sizeof(*local));
	config->probe_pass[n] = passes.probe;
	config->reply_pass[n] = passes.reply;
}

/* It adopts one that is on the NIC already, alone or within another program. */
struct reflector *linux_reflector_open(struct io *io, const struct nic *nic, struct error *err)
{
	NETNS_SCOPE(nic->netns);
	struct reflector *reflector = xcalloc(1, sizeof(*reflector));

	reflector->config.abi = REFLECT_ABI;
	config_set_local(&reflector->config, 0, &nic->addr4, &linux_of(io)->key);
	config_set_local(&reflector->config, 1, &nic->addr6, &linux_of(io)->key);
	if (!reflector_open_image(reflector, err) && !reflector_start(reflector, nic, err)) {
		config_write(reflector);
		return reflector;
	}
	bpf_object__close(reflector->bpf);
	free(reflector);
	return NULL;
}

/* It stops answering, and goes unless an operator or the packet actuator attached it. */
void linux_reflector_close(struct reflector *reflector)
{
	if (!reflector)
		return;
	if (reflector->config.owned)
		attach_remove(&reflector->at);
	reflector->config = (struct reflect_config){};
	config_write(reflector);
	bpf_object__close(reflector->bpf);
	vec_free(&reflector->allowed);
	free(reflector);
}

int reflector_clear(const struct nic *nic, struct error *err)
{
	struct linux_io keyless = {};
	struct reflector *reflector;
	struct attachment at;
	int found = 0;

	for (enum attach_hook hook = 0; !found && hook <= ATTACH_TC_INGRESS; hook++)
		found = attach_find(&at, nic->ifindex, hook, CONFIG_MAP, err);
	if (found <= 0)
		return found;
	reflector = linux_reflector_open(&keyless.io, nic, err);
	if (!reflector)
		return -1;
	linux_reflector_close(reflector);
	return 1;
}

int allowance_parse(struct allowance *allowance, const char *text, struct error *err)
{
	const char *slash = strchrnul(text, '/');
	char *host = xasprintf("%.*s", (int)(slash - text), text);
	uint32_t width = strchr(host, ':') ? GID_BITS : IPV4_BITS;
	uint64_t bits = width;
	struct addr addr;
	bool parsed = addr_parse(&addr, host);

	free(host);
	if (!parsed)
		return error_set(err, "'%s' is not a prefix; write it as 10.1.0.0/16 or fd00::/64",
				 text);
	if (*slash && number_parse(&bits, slash + 1, 0, width, "prefix length", err))
		return -1;
	*allowance = allowance_make(&addr, GID_BITS - width + bits, 0);
	return 0;
}

static int allowance_compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct reflect_prefix));
}

static const struct allowance *allowance_find(const struct allowance *wanted,
					      const struct allowance *list, size_t n)
{
	return n ? bsearch(wanted, list, n, sizeof(*list), allowance_compare) : NULL;
}

size_t linux_reflector_allow(struct reflector *reflector, struct allowance *list, size_t n)
{
	typeof(reflector->allowed) old = reflector->allowed;
	int fd = reflector_map(reflector, allowed);
	size_t refused = 0;

	if (n)
		qsort(list, n, sizeof(*list), allowance_compare);
	vec_for_each(before, &old)
		if (!allowance_find(before, list, n))
			bpf_map_delete_elem(fd, &before->prefix);
	reflector->allowed = (typeof(old)){};
	for (size_t i = 0; i < n; i++) {
		const struct allowance *before = allowance_find(&list[i], old.at, old.n);

		if (i + 1 < n && !allowance_compare(&list[i], &list[i + 1]))
			list[i + 1].flags |= list[i].flags;
		else if ((before && before->flags == list[i].flags) ||
			 !bpf_map_update_elem(fd, &list[i].prefix, &list[i].flags, BPF_ANY) ||
			 before)
			*vec_push(&reflector->allowed) = list[i];
		else
			refused++;
	}
	vec_free(&old);
	return refused;
}

void linux_reflector_offer(struct reflector *reflector, uint8_t flags)
{
	reflector->config.flags = flags;
	config_write(reflector);
}

void linux_reflector_pace(struct reflector *reflector, uint64_t interval_ns, uint64_t now_ns)
{
	struct reflect_config *config = &reflector->config, old = *config;
	double slots = (double)(now_ns - reflector->offered_ns) / (double)interval_ns;

	config->interval_ns = (uint64_t)((double)interval_ns / MAX_LOAD);
	if (slots >= LOAD_SLOTS) {
		/* One sender that ignores the request must not get all the others thinned away. */
		uint64_t offered = reflector_counter(reflector, REFLECT_ANSWERED) +
				   reflector_counter(reflector, REFLECT_OVER_RATE);
		double load = (double)(offered - reflector->offered) / slots;
		double every = ceil((config->thin + 1) * load / THIN_LOAD);

		if (reflector->offered_ns)
			config->thin = (uint8_t)fmin(fmax(every - 1, 0), UINT8_MAX);
		reflector->offered = offered;
		reflector->offered_ns = now_ns;
	}
	if (config->interval_ns != old.interval_ns || config->thin != old.thin)
		config_write(reflector);
}

void linux_reflector_state(const struct reflector *reflector, struct reflector_state *state)
{
	state->hook = attach_hook_name(reflector->at.hook);
	state->fallback = reflector->at.hook == ATTACH_TC_INGRESS && *reflector->why_tc.text ?
				  reflector->why_tc.text :
				  NULL;
	for (int i = 0; i < REFLECT_NR_COUNTERS; i++)
		state->counters[i] = reflector_counter(reflector, i);
}
