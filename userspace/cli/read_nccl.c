// SPDX-License-Identifier: GPL-2.0-only
/* Turns the connections in NCCL's log into flows between NICs. */
#include <string.h>

#include "act/actuator.h"
#include "cli/read_nccl_match.h"

/* Communicators of one size that their GPUs joined in the same order are taken to run together. */
struct phase_key {
	uint32_t nr_ranks, turn, use;
};

struct pair_key {
	uint32_t src, dst, phase;
};

struct log_host {
	char *const *nics; /* from the hosts file, by rail; or NULL */
	uint32_t port; /* the only one seen so far, plus one */
};

struct converter {
	const struct nccl_log *log;
	struct flows *flows;
	struct name_set names;
	struct log_host *hosts;
	uint32_t nr_rails;
	struct intern phases, pairs;
	VEC(uint32_t) counts; /* of each pair's flows */
};

/* NCCL cuts a host's name at its first dot. */
static uint32_t log_find_host(const struct nccl_log *log, const char *name)
{
	uint32_t host = name_set_find(&log->hosts, name);
	char *brief = xstrdup(name);

	*strchrnul(brief, '.') = '\0';
	if (host == INTERN_NONE && *brief)
		host = name_set_find(&log->hosts, brief);
	free(brief);
	return host;
}

static const char *converter_port_nic(struct converter *c, const struct nccl_process *process,
				      uint32_t port, struct error *err)
{
	const char *name = c->log->hosts.names.at[process->host];
	const struct nccl_port *about = &process->ports.at[port];
	struct log_host *host = &c->hosts[process->host];

	host->port = host->port ?: port + 1;
	if (about->infiniband)
		error_set(err, "%s on %s is InfiniBand, and rocemp steers only RoCE", about->name,
			  name);
	else if (host->nics && c->nr_rails > 1 && port < c->nr_rails && host->nics[port])
		return host->nics[port];
	else if ((!host->nics || c->nr_rails == 1) && host->port == port + 1)
		return host->nics ? *host->nics : name;
	else
		error_set(err,
			  "%s uses [%u]%s, whose address the log does not give; add --hosts with a "
			  "line '%s rails=NIC,NIC,...' in NCCL's order",
			  name, port, about->name, name);
	return NULL;
}

/* Gives the number of the NIC that has the @qp-th QP of @end, or INTERN_NONE. */
static uint32_t converter_nic(struct converter *c, const struct nccl_end *end, uint32_t qp,
			      struct error *err)
{
	const struct nccl_process *process = &c->log->processes.at[end->process];
	const struct nccl_device *device = &process->devices.at[end->device];
	const char *nic = converter_port_nic(c, process, device->ports[qp % device->nr_ports], err);

	return nic ? name_set_add(&c->names, nic) : INTERN_NONE;
}

/* Gives 0 if the log does not describe the device. */
static uint32_t end_count_qps(const struct nccl_log *log, const struct nccl_end *end,
			      struct error *err)
{
	const struct nccl_process *process = &log->processes.at[end->process];

	if (end->device < process->devices.n && process->devices.at[end->device].nr_ports)
		return process->devices.at[end->device].nr_ports * (process->qps ?: 1);
	error_set(err,
		  "no 'NET/IB' line of %s names its device %u; give the log from its start, with "
		  "NCCL_DEBUG_SUBSYS=INIT,ENV,NET",
		  log->hosts.names.at[process->host], end->device);
	return 0;
}

/* QPs past a rule's limit share its ports evenly, so they need no flows of their own. */
static void converter_add(struct converter *c, const struct flow *flow)
{
	uint32_t pair =
		intern_add(&c->pairs, &(struct pair_key){ flow->src, flow->dst, flow->phase });

	if (pair == c->counts.n)
		(void)vec_push(&c->counts);
	if (c->counts.at[pair]++ < RULE_MAX_PORTS)
		*vec_push(c->flows) = *flow;
}

static int converter_take(struct converter *c, const struct nccl_connection *connection,
			  struct error *err)
{
	const struct nccl_end *send = connection->send;
	const struct phase_key phase = {
		nccl_comm(c->log, connection->sender->comm)->nr_ranks,
		connection->sender->turn,
		send->link.index ? NCCL_OTHER : c->log->uses.at[send->batch],
	};
	uint32_t ours = end_count_qps(c->log, send, err);
	uint32_t theirs = ours ? end_count_qps(c->log, connection->receive, err) : 0;

	for (uint32_t qp = 0; theirs && qp < MAX(ours, theirs); qp++) {
		struct flow flow = {
			.src = converter_nic(c, send, qp, err),
			.phase = intern_add(&c->phases, &phase),
			.bytes = READ_DEFAULT_BYTES / MAX(ours, theirs),
		};

		if (flow.src == INTERN_NONE)
			return -1;
		flow.dst = converter_nic(c, connection->receive, qp, err);
		if (flow.dst == INTERN_NONE)
			return -1;
		converter_add(c, &flow);
	}
	if (c->flows->n > READ_MAX_FLOWS)
		return error_set(err, "more than %u flows; split the job", READ_MAX_FLOWS);
	return theirs ? 0 : -1;
}

static int log_convert(struct flows *flows, struct names *nics, const struct nccl_log *log,
		       const struct nccl_connections *connections, const struct names *hosts,
		       struct error *err)
{
	struct converter c = {
		.log = log,
		.flows = flows,
		.hosts = xcalloc(log->hosts.names.n, sizeof(*c.hosts)),
		.phases = INTERN_INIT(struct phase_key),
		.pairs = INTERN_INIT(struct pair_key),
	};
	struct names listed;
	int ret = 0;

	c.nr_rails = hosts_list_nics(&listed, hosts);
	for (size_t i = 0; i < hosts->n; i++) {
		uint32_t host = log_find_host(log, hosts->at[i]);

		if (host != INTERN_NONE)
			c.hosts[host].nics = &listed.at[i * c.nr_rails];
	}
	for (size_t i = 0; !ret && i < connections->n; i++)
		ret = converter_take(&c, &connections->at[i], err);
	*nics = c.names.names;
	while (nics->lines.n < nics->n)
		(void)vec_push(&nics->lines);
	intern_free(&c.names.index);
	intern_free(&c.phases);
	intern_free(&c.pairs);
	vec_free(&c.counts);
	names_free(&listed);
	free(c.hosts);
	return ret;
}

static int log_explain_empty(const struct nccl_log *log, struct error *err)
{
	if (!log->members.n)
		return error_set(err, "the log has no rank's 'Init COMPLETE' line; run NCCL 2.4 or "
				      "later with NCCL_DEBUG=INFO");
	if (*log->other_net)
		return error_set(err,
				 "NCCL uses NET/%s and not NET/IB, so there is nothing to steer",
				 log->other_net);
	return error_set(err, "the log has no connection over the network; NCCL logs them at a "
			      "job's first collective, if it spans hosts");
}

int read_nccl(struct flows *flows, struct names *nics, const char *const *paths, size_t n,
	      const struct names *hosts, struct error *err)
{
	struct nccl_connections connections = {};
	struct nccl_log log;
	int ret;

	*flows = (struct flows){};
	*nics = (struct names){};
	ret = nccl_log_read(&log, paths, n, err) ?: nccl_match(&connections, &log, err);
	if (!ret)
		ret = connections.n ? log_convert(flows, nics, &log, &connections, hosts, err) :
				      log_explain_empty(&log, err);
	if (ret) {
		vec_free(flows);
		names_free(nics);
	}
	vec_free(&connections);
	nccl_log_free(&log);
	return ret;
}
