// SPDX-License-Identifier: GPL-2.0-only
/* What the packet actuator gains from the kernel module: records of QPs, holding and reordering. */
#include <stdio.h>
#include <sys/stat.h>

#include "actuators/label/module.h"
#include "actuators/packet/packet.h"
#include "linux/sys/netns.h"

/* A flow that has been silent for longer, or since before the module came, is taken for gone. */
#define RECENT_NS (30 * NS_PER_S)

const struct qp_info *packet_module_qp(const struct packet *pk, const struct packet_key *key)
{
	uint32_t id = intern_find(&pk->module.keys, key);

	return id == INTERN_NONE ? NULL : &pk->module.qps.at[id];
}

bool packet_module_pair(const struct packet *pk, const struct packet_key *key)
{
	const struct qp_info *qp = packet_module_qp(pk, key);

	return qp &&
	       !packet_command(pk, &(struct packet_command){
					   .op = PACKET_PAIR, .flow = *key, .value = qp->qpn });
}

static struct packet_key remember(struct packet_module *mod, const struct qp_info *qp)
{
	struct packet_key key = packet_key_of(&qp->peer, qp->peer_qpn);
	uint32_t id = intern_add(&mod->keys, &key);

	if (id == mod->qps.n)
		(void)vec_push(&mod->qps);
	mod->qps.at[id] = *qp;
	return key;
}

static void forget_all(struct packet_module *mod)
{
	intern_free(&mod->keys);
	mod->keys = INTERN_INIT(struct packet_key);
	vec_free(&mod->qps);
}

static void learn(struct packet *pk, const struct qp_info *qp)
{
	struct packet_key key = remember(&pk->module, qp);

	if (intern_find(&pk->flows, &key) != INTERN_NONE)
		packet_module_pair(pk, &key);
}

/* A QP is announced as it connects, so that its paths can be known before its first packet. */
static void on_qp_seen(void *context, const struct qp_info *qp)
{
	struct packet *pk = context;

	learn(pk, qp);
	if (pk->config.qp_seen)
		pk->config.qp_seen(pk->config.context, qp);
}

static int learn_all(struct packet *pk, struct error *err)
{
	struct qp_list qps = {};
	int failed = module_list(pk->module.link, &qps, err);

	vec_for_each(qp, &qps)
		learn(pk, qp);
	vec_free(&qps);
	return failed;
}

/* The module does not say when a QP goes. Its record is kept for as long as its flow is. */
void packet_module_expire(struct packet *pk)
{
	struct qp_list old = pk->module.qps;
	struct error ignored;

	pk->module.qps = (struct qp_list){};
	forget_all(&pk->module);
	vec_for_each(qp, &old) {
		struct packet_key key = packet_key_of(&qp->peer, qp->peer_qpn);

		if (intern_find(&pk->flows, &key) != INTERN_NONE)
			remember(&pk->module, qp);
	}
	vec_free(&old);
	if (pk->module.link)
		learn_all(pk, &ignored);
}

static void unlink_module(struct packet *pk)
{
	/* In this order, as the packets that the module gives back are known by that index. */
	module_close(pk->module.link);
	pk->module.link = NULL;
	pk->state->hold_ifindex = 0;
	forget_all(&pk->module);
}

static int link_module(struct packet *pk, struct error *err)
{
	struct actuator_config config = {
		.nic = &pk->nic, .loop = pk->config.loop, .qp_seen = on_qp_seen, .context = pk
	};
	uint32_t ifindex;

	pk->module.link = module_open(&config, err);
	if (!pk->module.link || module_hold_open(pk->module.link, &ifindex, err) ||
	    learn_all(pk, err) ||
	    (pk->module.reordered.n && module_reorder(pk->module.link, true, err)))
		return -1;
	pk->state->hold_ifindex = ifindex;
	return 0;
}

/* It looks in sysfs, because to ask over netlink for a module that is absent runs modprobe. */
void packet_module_check(struct packet *pk)
{
	NETNS_SCOPE(pk->nic.netns);
	struct packet_module *mod = &pk->module;
	char path[128], name[IF_NAMESIZE];
	struct stat st;

	snprintf(path, sizeof(path), "%s/class/net/%s/rocemp", netns_sysfs(pk->nic.netns),
		 nic_ifname(&pk->nic));
	if (stat(path, &st))
		st.st_ino = 0;
	if (mod->link && st.st_ino == mod->inode && if_indextoname(pk->state->hold_ifindex, name) &&
	    !module_renew(mod->link, &mod->why_not))
		return;
	unlink_module(pk);
	mod->inode = st.st_ino;
	mod->since_ns = packet_now();
	mod->why_not = (struct error){};
	if (!st.st_ino)
		error_set(&mod->why_not,
			  "the rocemp module is not loaded; run \"modprobe rocemp\"");
	else if (link_module(pk, &mod->why_not))
		unlink_module(pk);
}

void packet_module_close(struct packet *pk, bool keep)
{
	struct error ignored;

	if (!keep && pk->module.link)
		module_reorder(pk->module.link, false, &ignored);
	unlink_module(pk);
	vec_free(&pk->module.reordered);
}

/* The module orders only the QPs that it saw connect. */
static int check_known(struct packet *pk, const struct addr *peer, struct error *err)
{
	struct packet_flow flow;

	for (uint32_t i = 0; i < pk->flows.n; i++) {
		const struct packet_key *key = intern_key(&pk->flows, i);

		if (memcmp(key->addr, peer, sizeof(*peer)) != 0 || packet_module_qp(pk, key))
			continue;
		if (packet_flow_read(pk, key, &flow) &&
		    packet_flow_last_sent(&flow) > pk->module.since_ns &&
		    packet_flow_last_sent(&flow) + RECENT_NS > packet_now())
			return error_set(err,
					 "the rocemp module did not see QP %u of %s connect; "
					 "load it before the job starts",
					 key->qpn, addr_str(peer));
	}
	return 0;
}

/* The module has one switch for the NIC. It is on while any peer may spray. */
int packet_module_reorder(struct packet *pk, const struct addr *peer, bool on, struct error *err)
{
	struct packet_module *mod = &pk->module;
	size_t i = 0;

	packet_module_check(pk);
	while (i < mod->reordered.n && !addr_equal(&mod->reordered.at[i], peer))
		i++;
	if (!on) {
		if (i == mod->reordered.n)
			return 0;
		mod->reordered.at[i] = mod->reordered.at[--mod->reordered.n];
		return mod->reordered.n || !mod->link ? 0 : module_reorder(mod->link, false, err);
	}
	if (!mod->link)
		return error_set(err, "%s", mod->why_not.text);
	if (check_known(pk, peer, err) || module_reorder(mod->link, true, err))
		return -1;
	if (i == mod->reordered.n)
		*vec_push(&mod->reordered) = *peer;
	return 0;
}

bool packet_module_has(const char *name)
{
	return strstr(name, "hold_") || strstr(name, "held_") || strstr(name, "reorder_");
}
