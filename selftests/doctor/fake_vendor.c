// SPDX-License-Identifier: GPL-2.0-only
/*
 * Preloaded, this makes Soft-RoCE pass for the hardware of an unknown vendor. With FAKE_VENDOR_DEAF
 * set, that hardware also pays no heed to flow labels.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdlib.h>

#define NEXT(function) ((typeof(function) *)dlsym(RTLD_NEXT, #function))

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	int ret = NEXT(ibv_query_device)(context, device_attr);

	device_attr->vendor_id = 1;
	return ret;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	if (getenv("FAKE_VENDOR_DEAF"))
		attr->ah_attr.grh.flow_label = 0;
	return NEXT(ibv_modify_qp)(qp, attr, attr_mask);
}
