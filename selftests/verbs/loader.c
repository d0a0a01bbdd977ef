// SPDX-License-Identifier: GPL-2.0-only
/*
 * Linked in place of libibverbs, this finds it as NCCL does: by NCCL_IBVERBS_LIB (from 2.30.3),
 * then as libibverbs.so, then as libibverbs.so.1, and each function with dlvsym().
 */
#include <dlfcn.h>
#include <err.h>
#include <infiniband/verbs.h>

#include "base/util.h"

/* All that any release of NCCL up to 2.30.7 asks for, but one that is newer than rdma-core 44. */
static const struct {
	const char *version, *names[24];
} wanted[] = {
	{ "IBVERBS_1.1", { "ibv_ack_async_event", "ibv_alloc_pd",	 "ibv_close_device",
			   "ibv_create_cq",	  "ibv_create_qp",	 "ibv_dealloc_pd",
			   "ibv_dereg_mr",	  "ibv_destroy_cq",	 "ibv_destroy_qp",
			   "ibv_event_type_str",  "ibv_fork_init",	 "ibv_free_device_list",
			   "ibv_get_async_event", "ibv_get_device_list", "ibv_get_device_name",
			   "ibv_modify_qp",	  "ibv_open_device",	 "ibv_query_device",
			   "ibv_query_gid",	  "ibv_query_port",	 "ibv_query_qp",
			   "ibv_reg_mr" } },
	{ "IBVERBS_1.8", { "ibv_reg_mr_iova2" } },
	{ "IBVERBS_1.10", { "ibv_query_ece", "ibv_set_ece" } },
	{ "IBVERBS_1.12", { "ibv_reg_dmabuf_mr" } },
};

static void *handle;

static void *loader_find(const char *name, const char *version)
{
	void *function = dlvsym(handle, name, version);

	if (!function)
		errx(2, "%s", dlerror());
	return function;
}

__attribute__((constructor)) static void loader_open(void)
{
	const char *names[] = { getenv("NCCL_IBVERBS_LIB"), "libibverbs.so", "libibverbs.so.1" };

	for (size_t i = 0; i < ARRAY_SIZE(names) && !handle; i++)
		handle = names[i] ? dlopen(names[i], RTLD_NOW) : NULL;
	if (!handle)
		errx(2, "%s", dlerror());
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
		for (const char *const *name = wanted[i].names; *name; name++)
			loader_find(*name, wanted[i].version);
}

/* Each takes at most five arguments, none of them wider than a register, so one type serves. */
typedef intptr_t verb_t(intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e);

#define FORWARD(name, version)                                                              \
	verb_t forward_##name __asm__(#name);                                               \
	intptr_t forward_##name(intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e) \
	{                                                                                   \
		static verb_t *function;                                                    \
		function = function ?: loader_find(#name, "IBVERBS_" version);              \
		return function(a, b, c, d, e);                                             \
	}

FORWARD(_ibv_query_gid_table, "1.11")
FORWARD(ibv_ack_cq_events, "1.1")
FORWARD(ibv_alloc_pd, "1.1")
FORWARD(ibv_create_comp_channel, "1.0")
FORWARD(ibv_create_cq, "1.1")
FORWARD(ibv_create_qp, "1.1")
FORWARD(ibv_free_device_list, "1.1")
FORWARD(ibv_get_cq_event, "1.1")
FORWARD(ibv_get_device_list, "1.1")
FORWARD(ibv_get_device_name, "1.1")
FORWARD(ibv_open_device, "1.1")
FORWARD(ibv_query_port, "1.1")
FORWARD(ibv_reg_mr, "1.1")
FORWARD(ibv_reg_mr_iova2, "1.8")
FORWARD(ibv_wc_status_str, "1.1")

static void check_is_providers(const void *function)
{
	Dl_info info;

	if (!dladdr(function, &info) || !strstr(info.dli_fname, "librxe"))
		errx(2, "posting or polling does not go straight to the provider");
}

/*
 * Posting and polling are calls through this table, so no run passes with code of rocemp's there.
 */
int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	typeof(ibv_modify_qp) *modify = loader_find("ibv_modify_qp", "IBVERBS_1.1");
	int ret = modify(qp, attr, attr_mask);

	check_is_providers(qp->context->ops.post_send);
	check_is_providers(qp->context->ops.post_recv);
	check_is_providers(qp->context->ops.poll_cq);
	return ret;
}
