// SPDX-License-Identifier: GPL-2.0-only
/* How each driver changes the port of a live QP. */
#include <dlfcn.h>
#include <rdma/ib_user_verbs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "model/roce.h"
#include "preload/library.h"

/* In 6.1, rxe drops the rest of a message that is half sent when the drain begins. */
#define RXE_DRAINS_SINCE "6.12"

/* If the device is an mlx5, libibverbs has loaded this library already, and never unloads it. */
static bool mlx5_identify(struct tracked_qp *tracked)
{
	void *mlx5 = dlopen("libmlx5.so.1", RTLD_LAZY | RTLD_NOLOAD);
	bool (*is_supported)(struct ibv_device * device);
	bool found;

	if (!mlx5)
		return false;
	is_supported = dlsym(mlx5, "mlx5dv_is_supported");
	found = is_supported && is_supported(tracked->context->device);
	if (found)
		tracked->set_port = dlsym(mlx5, "mlx5dv_modify_qp_udp_sport");
	dlclose(mlx5);
	return found;
}

/*
 * Broadcom's library goes by several names, and a host may also have rdma-core's, which lacks the
 * call. The one to ask is the one that posts this QP's sends.
 */
static void bnxt_identify(struct tracked_qp *tracked)
{
	void *provider = NULL;
	Dl_info info;

	if (dladdr(tracked->context->ops.post_send, &info))
		provider = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	if (!provider)
		return;
	tracked->set_port = dlsym(provider, "bnxt_re_dv_modify_qp_udp_sport");
	dlclose(provider);
}

static uint32_t device_vendor(const struct tracked_qp *tracked)
{
	struct ibv_device_attr attr;

	return ibv_query_device(tracked->qp->context, &attr) ? 0 : attr.vendor_id;
}

static bool rxe_drains(void)
{
	struct utsname host;

	return !uname(&host) && strverscmp(host.release, RXE_DRAINS_SINCE) >= 0;
}

void driver_identify(struct tracked_qp *tracked)
{
	/* Without ACKs, an empty send queue does not mean an empty path. */
	enum verbs_mobility drained =
		tracked->qp->qp_type == IBV_QPT_RC ? VERBS_MOVES_DRAINED : VERBS_MOVES_IDLE;
	uint32_t vendor;

	if (mlx5_identify(tracked)) {
		tracked->driver = DRIVER_MLX5;
		tracked->mobility = tracked->set_port ? VERBS_MOVES_IDLE : VERBS_FIXED_OLD_PROVIDER;
		return;
	}
	vendor = device_vendor(tracked);
	if (vendor == BROADCOM_VENDOR_ID) {
		bnxt_identify(tracked);
		tracked->driver = DRIVER_BNXT;
		tracked->mobility = tracked->set_port ? VERBS_MOVES_IDLE : VERBS_FIXED_OLD_PROVIDER;
	} else if (vendor == RXE_VENDOR_ID) {
		tracked->driver = DRIVER_RXE;
		tracked->mobility = rxe_drains() ? drained : VERBS_MOVES_IDLE;
	} else {
		tracked->mobility = library()->drain ? drained : VERBS_FIXED_DRIVER;
	}
}

bool driver_heeds_labels(const struct tracked_qp *tracked)
{
	return tracked->driver != DRIVER_BNXT;
}

int driver_try(struct tracked_qp *tracked)
{
	uint16_t port = tracked->state.steered ? tracked->state.port : tracked->first_port;
	int ret;

	if (!tracked->set_port || !port)
		return 0;
	ret = driver_set_port(tracked, port);
	if (ret)
		return ret;
	tracked->state.port = port;
	tracked->state.steered = true;
	return 0;
}

int driver_set_port(struct tracked_qp *tracked, uint16_t port)
{
	struct ibv_qp_attr attr = { .ah_attr = tracked->av };

	/* Broadcom's call gives some errors as negative numbers. */
	if (tracked->set_port)
		return abs(tracked->set_port(tracked->qp, port));
	attr.ah_attr.grh.flow_label = roce_port_to_label(port);
	return library()->modify_qp(tracked->qp, &attr, IBV_QP_AV);
}

int driver_pause(struct tracked_qp *tracked)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD };
	int ret = library()->modify_qp(tracked->qp, &attr, IBV_QP_STATE);

	tracked->paused = tracked->draining = !ret;
	return ret;
}

/*
 * rxe looks at its send queue only when the doorbell rings: it neither notices by itself that the
 * queue has drained, nor starts again in RTS. The doorbell is a post of no work requests.
 */
void driver_nudge(struct tracked_qp *tracked)
{
	struct ib_uverbs_post_send_resp response;
	const struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_post_send body;
	} command = {
		{ IB_USER_VERBS_CMD_POST_SEND, sizeof(command) / 4, sizeof(response) / 4 },
		{ .response = (uintptr_t)&response,
		  .qp_handle = tracked->qp->handle,
		  .wqe_size = sizeof(struct ib_uverbs_send_wr) },
	};

	if (tracked->driver == DRIVER_RXE &&
	    write(tracked->context->cmd_fd, &command, sizeof(command)) < 0)
		library_log("QP %u: cannot ring the doorbell: %m", tracked->state.qpn);
}

/* rxe leaves SQD with its queue undrained if it is told to assume RTS. */
int driver_resume(struct tracked_qp *tracked)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS, .cur_qp_state = IBV_QPS_RTS };
	int assume = tracked->driver == DRIVER_RXE && tracked->draining ? IBV_QP_CUR_STATE : 0;
	int ret = library()->modify_qp(tracked->qp, &attr, IBV_QP_STATE | assume);

	if (ret)
		return ret;
	tracked->paused = false;
	driver_nudge(tracked);
	return 0;
}
