// SPDX-License-Identifier: GPL-2.0-only
/*
 * The library as the module's assistant. It has no rules, so a QP connects at once and the module
 * places it. The library only moves the QPs that the module cannot: those of a driver that the
 * module does not know, or whose firmware refuses the kernel's command. The engine has chosen the
 * moment, so each move is made at once.
 */
#include "actuators/actuators.h"
#include "actuators/verbs/verbs.h"

struct actuator *assist_open(const struct actuator_config *config)
{
	struct actuator_config quiet = *config;
	struct actuator *act;
	struct error err;

	quiet.propose = NULL;
	quiet.qp_seen = NULL;
	act = verbs_actuator.open(&quiet, &err);
	if (act) {
		verbs_of(act)->assists = true;
	} else if (config->log) {
		error_prefix(&err, "only the module will move QPs: ");
		config->log(config->context, err.text);
	}
	return act;
}

/* A QP's number may have passed to another QP, of which only one side has heard yet. */
static struct verbs_qp *assist_find(struct actuator *act, const struct qp_info *info)
{
	struct verbs_qp *qp = act ? verbs_qp_find(verbs_of(act), info->qpn) : NULL;

	if (!qp || qp->report.phase != VERBS_CONNECTED || qp->report.peer_qpn != info->peer_qpn ||
	    !addr_equal(&qp->report.peer, &info->peer))
		return NULL;
	return qp;
}

/* The module may not see a change that the library has made, so the library keeps such a QP. */
void assist_amend(struct actuator *act, struct qp_info *info)
{
	struct verbs_qp *qp = assist_find(act, info);
	struct qp_info ours;
	struct error why;

	if (!qp || nic_check_label(verbs_of(act)->config.nic, &why))
		return;
	qp->module_port = info->port;
	qp->assisted = !info->movable || qp->report.steered || qp->move.to;
	if (!qp->assisted)
		return;
	ours = verbs_qp_info(qp);
	info->port = ours.port;
	info->steered |= ours.steered;
	info->moving = ours.moving;
	info->movable = ours.movable;
	info->mobility = ours.movable ? "through the library in its process" : ours.mobility;
}

bool assist_has(struct actuator *act, const struct qp_info *info)
{
	const struct verbs_qp *qp = assist_find(act, info);

	return qp && qp->assisted;
}
