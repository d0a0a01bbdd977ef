// SPDX-License-Identifier: GPL-2.0-only
#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <systemd/sd-event.h>
#include <unistd.h>

#include "actuators/label/genl.h"
#include "actuators/label/module.h"
#include "kmod/uapi/rocemp.h"
#include "linux/sys/host.h"
#include "linux/sys/netns.h"
#include "linux/sys/nldev.h"

static_assert(RULES_MAX == ROCEMP_MAX_RULES && RULE_MAX_PORTS == ROCEMP_MAX_PORTS,
	      "the module takes any table that an actuator must");

/* A struct rule is no smaller than its attributes, less their three headers. */
#define RULES_PER_MESSAGE (GENL_BUFFER_SIZE / (sizeof(struct rule) + 3 * MNL_ATTR_HDRLEN) - 1)
/* Lets the loop serve its other sources during a storm of connections. */
#define EVENTS_PER_TURN 256
/* After a package upgrade, an older module stays loaded until the operator replaces it. */
#define VERSION_WITH_LEASES 2
#define VERSION_WITH_DRIVERS 3

#define OLDER_RELEASE "the loaded rocemp module is of an older release"
#define RELOAD "run 'rmmod rocemp && modprobe rocemp'"

static const char *const mobilities[] = {
	[ROCEMP_MOBILITY_UNSPEC] = (OLDER_RELEASE "; " RELOAD),
	[ROCEMP_MOVABLE] = "at once, with no hold",
	[ROCEMP_FIXED_DISABLED] = "steering is switched off",
	[ROCEMP_FIXED_NO_DRIVER] = "its driver has no known way to change a port",
	[ROCEMP_FIXED_UNTRIED] = "the NIC's firmware has not yet been tried",
	[ROCEMP_FIXED_UNSEEN] = "the module does not see the driver's firmware commands",
	[ROCEMP_FIXED_INCAPABLE] = "the NIC's firmware lacks the capability rts2rts_qp_udp_sport",
	[ROCEMP_FIXED_REFUSED] = "the NIC's firmware refused to change a port",
	[ROCEMP_FIXED_NO_EFFECT] = "a port that the NIC's firmware accepted did not read back",
};

struct module {
	struct nic nic;
	uint16_t family;
	uint32_t version, group;
	int rdma_index; /* -1 until it has been looked up */
	bool has_rules, reorders; /* what module_renew() must keep in force */
	struct genl requests, events;
	sd_event_source *source;
	void (*qp_seen)(void *context, const struct qp_info *qp);
	void *context;
};

static int module_fail(const struct module *mod, int code, struct error *err)
{
	if (code == ENOENT)
		return host_explain_no_module(err);
	if (code == EPERM)
		return error_set(err, "the rocemp module needs CAP_NET_ADMIN; run as root");
	return error_set(err, "%s: the rocemp module refuses: %s", mod->nic.name,
			 mod->requests.reason);
}

static int module_call(struct module *mod, mnl_cb_t reply, void *data, struct error *err)
{
	int code = genl_call(&mod->requests, reply, data);

	return code ? module_fail(mod, code, err) : 0;
}

static struct nlmsghdr *module_request(struct module *mod, uint8_t cmd, uint16_t flags)
{
	struct nlmsghdr *msg = genl_request(&mod->requests, mod->family, cmd, flags);

	mnl_attr_put_u32(msg, ROCEMP_A_IFINDEX, mod->nic.ifindex);
	return msg;
}

static uint32_t attr_u32(const struct nlattr *attr)
{
	return attr ? mnl_attr_get_u32(attr) : 0;
}

static int module_read_family(const struct nlmsghdr *msg, void *data)
{
	const struct nlattr *attrs[CTRL_ATTR_MAX + 1] = {}, *group;
	struct module *mod = data;

	genl_parse(msg, attrs, CTRL_ATTR_MAX);
	if (!attrs[CTRL_ATTR_FAMILY_ID] || !attrs[CTRL_ATTR_MCAST_GROUPS])
		return MNL_CB_OK;
	mod->family = mnl_attr_get_u16(attrs[CTRL_ATTR_FAMILY_ID]);
	mod->version = attr_u32(attrs[CTRL_ATTR_VERSION]);
	mnl_attr_for_each_nested(group, attrs[CTRL_ATTR_MCAST_GROUPS]) {
		const struct nlattr *fields[CTRL_ATTR_MCAST_GRP_MAX + 1] = {}, *name;

		genl_parse_nest(group, fields, CTRL_ATTR_MCAST_GRP_MAX);
		name = fields[CTRL_ATTR_MCAST_GRP_NAME];
		if (name && !strcmp(mnl_attr_get_str(name), ROCEMP_GENL_GROUP_QP))
			mod->group = attr_u32(fields[CTRL_ATTR_MCAST_GRP_ID]);
	}
	return MNL_CB_OK;
}

/* Comes before each operation: a module that was reloaded has new numbers, and no listeners. */
int module_resolve(struct module *mod, struct error *err)
{
	struct nlmsghdr *msg = genl_request(&mod->requests, GENL_ID_CTRL, CTRL_CMD_GETFAMILY, 0);

	mnl_attr_put_strz(msg, CTRL_ATTR_FAMILY_NAME, ROCEMP_GENL_NAME);
	if (module_call(mod, module_read_family, mod, err))
		return -1;
	if (mod->source && mnl_socket_setsockopt(mod->events.socket, NETLINK_ADD_MEMBERSHIP,
						 &mod->group, sizeof(mod->group)))
		return error_set(err, "cannot listen for new QPs: %s", strerror(errno));
	return 0;
}

static const char *mobility_text(unsigned int mobility)
{
	return mobility < ARRAY_SIZE(mobilities) ?
		       mobilities[mobility] :
		       "the module gives a reason that is newer than the agent";
}

static void module_parse_mobility(const struct module *mod, const struct nlattr *attr,
				  struct qp_info *qp)
{
	unsigned int mobility = attr ? mnl_attr_get_u8(attr) : ROCEMP_MOBILITY_UNSPEC;
	struct error why;

	qp->movable = mobility == ROCEMP_MOVABLE;
	qp->mobility = mobility_text(mobility);
	if (qp->movable && nic_check_label(&mod->nic, &why)) {
		qp->movable = false;
		qp->mobility = "the NIC spreads QPs over its bond by itself";
	}
}

/* Returns the ifindex of the QP's device, or 0 if the message holds no QP. */
static uint32_t module_parse_qp(const struct module *mod, const struct nlmsghdr *msg,
				struct qp_info *qp)
{
	const struct nlattr *attrs[ROCEMP_A_MAX + 1] = {}, *fields[ROCEMP_A_QP_MAX + 1] = {};

	genl_parse(msg, attrs, ROCEMP_A_MAX);
	if (attrs[ROCEMP_A_QP])
		genl_parse_nest(attrs[ROCEMP_A_QP], fields, ROCEMP_A_QP_MAX);
	for (int type = ROCEMP_A_QP_LOCAL; type <= ROCEMP_A_QP_PORT; type++)
		if (!fields[type])
			return 0;

	*qp = (struct qp_info){
		.local = addr_from_raw(AF_INET6, mnl_attr_get_payload(fields[ROCEMP_A_QP_LOCAL])),
		.peer = addr_from_raw(AF_INET6, mnl_attr_get_payload(fields[ROCEMP_A_QP_PEER])),
		.qpn = mnl_attr_get_u32(fields[ROCEMP_A_QP_QPN]),
		.peer_qpn = mnl_attr_get_u32(fields[ROCEMP_A_QP_PEER_QPN]),
		.pid = mnl_attr_get_u32(fields[ROCEMP_A_QP_PID]),
		.port = mnl_attr_get_u16(fields[ROCEMP_A_QP_PORT]),
		.traffic_class = mnl_attr_get_u8(fields[ROCEMP_A_QP_TRAFFIC_CLASS]),
		.priority = fields[ROCEMP_A_QP_PRIORITY] ?
				    mnl_attr_get_u8(fields[ROCEMP_A_QP_PRIORITY]) :
				    0,
		.steered = fields[ROCEMP_A_QP_STEERED] != NULL,
	};
	snprintf(qp->comm, sizeof(qp->comm), "%s", mnl_attr_get_str(fields[ROCEMP_A_QP_COMM]));
	/* The module has taken the port from the label. */
	if (nic_ignores_labels(&mod->nic)) {
		qp->port = 0;
		qp->steered = false;
	}
	/* A trial's QP is no traffic. */
	if (qp->qpn == qp->peer_qpn && addr_equal(&qp->local, &qp->peer) &&
	    qp->pid == (uint32_t)getpid())
		return 0;
	module_parse_mobility(mod, fields[ROCEMP_A_QP_MOBILITY], qp);
	return attr_u32(attrs[ROCEMP_A_IFINDEX]);
}

static int module_read_event(const struct nlmsghdr *msg, void *data)
{
	struct module *mod = data;
	struct qp_info qp;

	if (msg->nlmsg_type == mod->family && module_parse_qp(mod, msg, &qp) == mod->nic.ifindex)
		mod->qp_seen(mod->context, &qp);
	return MNL_CB_OK;
}

static int module_on_events(sd_event_source *source, int fd, uint32_t revents, void *data)
{
	struct module *mod = data;
	struct genl *events = &mod->events;

	for (int i = 0; i < EVENTS_PER_TURN; i++) {
		ssize_t len = mnl_socket_recvfrom(events->socket, events->buffer, GENL_BUFFER_SIZE);

		/* Reading clears an overrun, whose QPs module_list() still has. */
		if (len < 0)
			break;
		mnl_cb_run(events->buffer, len, 0, 0, module_read_event, mod);
	}
	return 0;
}

static int module_listen(struct module *mod, sd_event *loop, struct error *err)
{
	int ret;

	if (genl_open(&mod->events, SOCK_NONBLOCK, err))
		return -1;
	ret = sd_event_add_io(loop, &mod->source, mnl_socket_get_fd(mod->events.socket), EPOLLIN,
			      module_on_events, mod);
	if (ret < 0)
		return error_set(err, "cannot listen for new QPs: %s", strerror(-ret));
	return module_resolve(mod, err);
}

/* A dump changes nothing, and meets the same checks of privilege and device as any command. */
static int module_dump(struct module *mod, mnl_cb_t reply, void *data, struct error *err)
{
	if (module_resolve(mod, err))
		return -1;
	module_request(mod, ROCEMP_CMD_QP_GET, NLM_F_DUMP);
	return module_call(mod, reply, data, err);
}

struct module *module_open(const struct actuator_config *config, struct error *err)
{
	NETNS_SCOPE(config->nic->netns);
	struct module *mod = xcalloc(1, sizeof(*mod));

	mod->nic = *config->nic;
	mod->rdma_index = -1;
	mod->qp_seen = config->qp_seen;
	mod->context = config->context;
	if (genl_open(&mod->requests, 0, err) || module_dump(mod, NULL, NULL, err) ||
	    (mod->qp_seen && module_listen(mod, config->loop, err))) {
		module_close(mod);
		return NULL;
	}
	return mod;
}

void module_close(struct module *mod)
{
	if (!mod)
		return;
	sd_event_source_disable_unref(mod->source);
	genl_close(&mod->events);
	genl_close(&mod->requests);
	free(mod);
}

/* The kernel hands out family numbers in a cycle. */
uint16_t module_instance(const struct module *mod)
{
	return mod->family;
}

static int module_add_rules(struct module *mod, const struct rule *rules, size_t n,
			    struct error *err)
{
	struct nlmsghdr *msg = module_request(mod, ROCEMP_CMD_RULES_ADD, 0);

	for (const struct rule *rule = rules; rule < rules + n; rule++) {
		struct nlattr *nest = mnl_attr_nest_start(msg, ROCEMP_A_RULE);

		if (!rule->nr_ports || rule->nr_ports > RULE_MAX_PORTS)
			return error_set(err, "the rule for %s has %u ports; give it 1 to %d",
					 addr_str(&rule->peer), rule->nr_ports, RULE_MAX_PORTS);
		mnl_attr_put(msg, ROCEMP_A_RULE_PEER, sizeof(rule->peer), &rule->peer);
		mnl_attr_put(msg, ROCEMP_A_RULE_PORTS, rule->nr_ports * sizeof(*rule->ports),
			     rule->ports);
		mnl_attr_nest_end(msg, nest);
	}
	return module_call(mod, NULL, NULL, err);
}

static int module_call_leased(struct module *mod, uint8_t cmd, bool leased, struct error *err)
{
	struct nlmsghdr *msg = module_request(mod, cmd, 0);

	if (leased)
		mnl_attr_put_u32(msg, ROCEMP_A_LEASE_MS, MODULE_LEASE_MS);
	return module_call(mod, NULL, NULL, err);
}

int module_apply(struct module *mod, const struct rule *rules, size_t n, struct error *err)
{
	if (module_resolve(mod, err))
		return -1;
	module_request(mod, ROCEMP_CMD_RULES_BEGIN, 0);
	if (module_call(mod, NULL, NULL, err))
		return -1;
	for (size_t done = 0; done < n; done += RULES_PER_MESSAGE)
		if (module_add_rules(mod, rules + done, MIN(n - done, RULES_PER_MESSAGE), err))
			return -1;
	if (module_call_leased(mod, ROCEMP_CMD_RULES_COMMIT, mod->version >= VERSION_WITH_LEASES,
			       err))
		return -1;
	mod->has_rules = n;
	return 0;
}

static int module_check_leases(const struct module *mod, struct error *err)
{
	if (mod->version >= VERSION_WITH_LEASES)
		return 0;
	return error_set(err, OLDER_RELEASE ", and has no leases; " RELOAD);
}

int module_reorder(struct module *mod, bool on, struct error *err)
{
	mod->reorders &= on;
	if (module_resolve(mod, err) || module_check_leases(mod, err) ||
	    module_call_leased(mod, ROCEMP_CMD_REORDER, on, err))
		return -1;
	mod->reorders = on;
	return 0;
}

int module_renew(struct module *mod, struct error *err)
{
	if (!mod->has_rules && !mod->reorders)
		return 0;
	if (module_resolve(mod, err) || module_check_leases(mod, err))
		return -1;
	if (mod->has_rules && module_call_leased(mod, ROCEMP_CMD_RULES_RENEW, true, err))
		return -1;
	return mod->reorders ? module_call_leased(mod, ROCEMP_CMD_REORDER, true, err) : 0;
}

struct qp_reader {
	const struct module *mod;
	struct qp_list *qps;
};

static int module_read_qp(const struct nlmsghdr *msg, void *data)
{
	const struct qp_reader *reader = data;
	struct qp_info qp;

	if (module_parse_qp(reader->mod, msg, &qp))
		*vec_push(reader->qps) = qp;
	return MNL_CB_OK;
}

int module_list(struct module *mod, struct qp_list *qps, struct error *err)
{
	return module_dump(mod, module_read_qp, &(struct qp_reader){ mod, qps }, err);
}

static struct nlmsghdr *module_request_qp(struct module *mod, uint8_t cmd, const struct qp_info *qp)
{
	struct nlmsghdr *msg = module_request(mod, cmd, 0);
	struct nlattr *nest = mnl_attr_nest_start(msg, ROCEMP_A_QP);

	mnl_attr_put(msg, ROCEMP_A_QP_PEER, sizeof(qp->peer), &qp->peer);
	mnl_attr_put_u32(msg, ROCEMP_A_QP_PEER_QPN, qp->peer_qpn);
	mnl_attr_nest_end(msg, nest);
	return msg;
}

int module_move(struct module *mod, struct qp_info *qp, uint16_t port, struct error *err)
{
	struct qp_list before = {};
	int ret;

	if (module_resolve(mod, err))
		return -1;
	mnl_attr_put_u16(module_request_qp(mod, ROCEMP_CMD_QP_MOVE, qp), ROCEMP_A_PORT, port);
	ret = module_call(mod, module_read_qp, &(struct qp_reader){ mod, &before }, err);
	if (before.n)
		*qp = before.at[0];
	vec_free(&before);
	return ret;
}

static int module_read_psns(const struct nlmsghdr *msg, void *data)
{
	const struct nlattr *attrs[ROCEMP_A_MAX + 1] = {};
	struct psns *psns = data;

	genl_parse(msg, attrs, ROCEMP_A_MAX);
	psns->send = attr_u32(attrs[ROCEMP_A_SEND_PSN]);
	psns->receive = attr_u32(attrs[ROCEMP_A_RECEIVE_PSN]);
	return MNL_CB_OK;
}

enum meter_answer module_psns(struct module *mod, const struct qp_name *name, struct psns *psns)
{
	struct error err;
	int code;

	if (module_resolve(mod, &err))
		return METER_GONE;
	module_request_qp(mod, ROCEMP_CMD_QP_QUERY,
			  &(struct qp_info){ .peer = name->peer, .peer_qpn = name->peer_qpn });
	code = genl_call(&mod->requests, module_read_psns, psns);
	if (!code)
		return METER_READ;
	/* A driver that is not proved now may be so later. */
	return code == EAGAIN || code == EOPNOTSUPP ? METER_NOT_READY : METER_GONE;
}

static int module_read_driver(const struct nlmsghdr *msg, void *data)
{
	const struct nlattr *attrs[ROCEMP_A_MAX + 1] = {};
	struct module_driver *driver = data;
	unsigned int mobility;

	genl_parse(msg, attrs, ROCEMP_A_MAX);
	mobility = attrs[ROCEMP_A_MOBILITY] ? mnl_attr_get_u8(attrs[ROCEMP_A_MOBILITY]) : 0;
	driver->sets_ports = attrs[ROCEMP_A_SETS_PORTS];
	driver->untried = mobility == ROCEMP_FIXED_UNTRIED;
	if (mobility >= ROCEMP_FIXED_UNTRIED)
		driver->fault = mobility_text(mobility);
	return MNL_CB_OK;
}

int module_driver(struct module *mod, struct module_driver *driver, struct error *err)
{
	*driver = (struct module_driver){};
	if (module_resolve(mod, err))
		return -1;
	if (mod->version < VERSION_WITH_DRIVERS || !*mod->nic.rdma_name)
		return 0;
	if (mod->rdma_index < 0) {
		NETNS_SCOPE(mod->nic.netns);

		mod->rdma_index = nldev_index(mod->nic.rdma_name);
	}
	mnl_attr_put_u32(module_request(mod, ROCEMP_CMD_DRIVER_GET, 0), ROCEMP_A_RDMA_INDEX,
			 mod->rdma_index);
	if (!module_call(mod, module_read_driver, driver, err))
		return 0;
	/* A device that is registered again has a new index. */
	mod->rdma_index = -1;
	return -1;
}

int module_try_driver(struct module *mod, const struct qp_info *qp, struct error *err)
{
	if (module_resolve(mod, err))
		return -1;
	module_request_qp(mod, ROCEMP_CMD_DRIVER_TRY, qp);
	return module_call(mod, NULL, NULL, err);
}

static int module_read_hold(const struct nlmsghdr *msg, void *data)
{
	const struct nlattr *attrs[ROCEMP_A_MAX + 1] = {};
	uint32_t *hold_ifindex = data;

	genl_parse(msg, attrs, ROCEMP_A_MAX);
	*hold_ifindex = attr_u32(attrs[ROCEMP_A_HOLD_IFINDEX]);
	return MNL_CB_OK;
}

int module_hold_open(struct module *mod, uint32_t *hold_ifindex, struct error *err)
{
	if (module_resolve(mod, err))
		return -1;
	module_request(mod, ROCEMP_CMD_HOLD_OPEN, 0);
	return module_call(mod, module_read_hold, hold_ifindex, err);
}
