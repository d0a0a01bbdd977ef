// SPDX-License-Identifier: GPL-2.0-only
/* The hosts, and the operations that stay within one: clock, tasks, chance, log and store. */
#include "sim/sim.h"

#include <assert.h>
#include <fnmatch.h>
#include <time.h>

#include "decide/plan.h"

/* No timer fires sooner, so time moves on even for an engine that always has work. */
#define WAKE_NS 1000
#define WALL_CLOCK_START (1700000000 * USEC_PER_SEC)
#define MAX_CLOCK_AHEAD_US 1000000000
#define FIRST_IFINDEX 2
#define MAX_FIRST_QPN 65536

struct sim_timer {
	struct event event;
	struct timer *timer;
};

static uint64_t host_now(struct io *io)
{
	const struct sim_host *host = sim_io_host(io);

	return (sim_now(host->sim) + host->clock_ahead_ns) / NSEC_PER_USEC;
}

static uint64_t host_wall_clock(struct io *io)
{
	return WALL_CLOCK_START + sim_now(sim_io_host(io)->sim) / NSEC_PER_USEC;
}

/* Real CPU time would differ from run to run. */
static uint64_t host_cpu_ns(struct io *io)
{
	return 0;
}

static void host_timer_fire(struct event *event)
{
	struct timer *timer = container_of(event, struct sim_timer, event)->timer;

	timer->due = 0;
	timer->fire(timer->context);
}

static void host_timer_set(struct io *io, struct timer *timer)
{
	struct sim_host *host = sim_io_host(io);
	struct sim_timer *own = timer->handle ?: xcalloc(1, sizeof(*own));
	uint64_t soonest = sim_now(host->sim) + host->clock_ahead_ns + WAKE_NS;

	own->event.fire = host_timer_fire;
	own->timer = timer;
	timer->handle = own;
	if (timer->due)
		event_set(&host->sim->events, &own->event,
			  MAX(timer->due * NSEC_PER_USEC, soonest) - host->clock_ahead_ns);
	else
		event_cancel(&host->sim->events, &own->event);
}

static void host_timer_free(struct io *io, struct timer *timer)
{
	struct sim_timer *own = timer->handle;

	if (own)
		event_cancel(&sim_io_host(io)->sim->events, &own->event);
	free(own);
	timer->handle = NULL;
}

static void host_task_begin(struct sim_host *host)
{
	event_set(&host->sim->events, &host->task_end, sim_now(host->sim) + host->task_ns);
}

static uint64_t cpu_ns(void)
{
	return (uint64_t)clock() * (NSEC_PER_SEC / CLOCKS_PER_SEC);
}

/* The work is done at the last moment, so it shows if the engine has changed its input since. */
static void host_task_end(struct event *event)
{
	struct sim_host *host = container_of(event, struct sim_host, task_end);
	struct sim_task task = *host->tasks.at;
	uint64_t began_ns;

	memmove(host->tasks.at, host->tasks.at + 1, --host->tasks.n * sizeof(task));
	event_cancel(&host->sim->events, event);
	if (host->tasks.n)
		host_task_begin(host);
	began_ns = cpu_ns();
	task.work(task.context);
	task.done(task.context);
	host->task_cpu_ns = MAX(host->task_cpu_ns, cpu_ns() - began_ns);
}

static void host_task_start(struct io *io, void (*work)(void *context), void (*done)(void *context),
			    void *context)
{
	struct sim_host *host = sim_io_host(io);

	*vec_push(&host->tasks) = (struct sim_task){ work, done, context };
	if (host->tasks.n == 1)
		host_task_begin(host);
}

static void host_tasks_drain(struct io *io)
{
	struct sim_host *host = sim_io_host(io);

	while (host->tasks.n)
		host_task_end(&host->task_end);
}

static uint64_t host_random(struct io *io)
{
	return rng_next(&sim_io_host(io)->rng);
}

static void host_log(struct io *io, const char *line)
{
	const struct sim_host *host = sim_io_host(io);

	if (host->sim->config.log)
		fprintf(host->sim->config.log, "%.3f host %u: %s\n",
			(double)sim_now(host->sim) / NSEC_PER_SEC, host->number, line);
}

static bool host_is_monitored(struct io *io)
{
	return false;
}

static void host_publish(struct io *io, json_t *event)
{
	json_decref(event);
}

static json_t *host_dir(struct io *io, enum store_dir dir)
{
	return dir == STORE_STATE ? sim_io_host(io)->state : sim_io_host(io)->store;
}

static int host_store_write(struct io *io, enum store_dir dir, const char *name, json_t *value,
			    struct error *err)
{
	char *text = json_dumps(value, JSON_COMPACT);

	json_decref(value);
	if (!text)
		return error_set(err, "cannot write %s: it is not JSON", name);
	json_object_set_new(host_dir(io, dir), name,
			    json_pack("[sI]", text, (json_int_t)host_wall_clock(io)));
	free(text);
	return 0;
}

static int host_store_remove(struct io *io, enum store_dir dir, const char *name, struct error *err)
{
	json_object_del(host_dir(io, dir), name);
	return 0;
}

static int host_store_load(struct io *io, enum store_dir dir, const char *pattern,
			   store_take_t *take, void *context, struct error *err)
{
	json_t *files = json_copy(host_dir(io, dir)), *file;
	const char *name;

	json_object_foreach(files, name, file) {
		struct error why;
		json_t *value;

		if (fnmatch(pattern, name, 0))
			continue;
		sim_io_host(io)->nr_store_loads += dir == STORE_RUN;
		value = json_loads(json_string_value(json_array_get(file, 0)), 0, NULL);
		if (take(context, value, json_integer_value(json_array_get(file, 1)), &why))
			io_log(io, "%s: %s", name, why.text);
		json_decref(value);
	}
	json_decref(files);
	return 0;
}

static int host_check_subnet(struct io *io, const struct nic *nic, struct error *why)
{
	return 0;
}

/* There is no resolver. */
static struct dns *host_dns_open(struct io *io, dns_heard_t *heard, void *context)
{
	return NULL;
}

struct sim *sim_create(const struct sim_config *config)
{
	struct sim *sim = xcalloc(1, sizeof(*sim));

	sim->config = *config;
	sim->ops = (struct io_ops){
		.now = host_now,
		.wall_clock = host_wall_clock,
		.cpu_ns = host_cpu_ns,
		.timer_set = host_timer_set,
		.timer_free = host_timer_free,
		.task_start = host_task_start,
		.tasks_drain = host_tasks_drain,
		.random = host_random,
		.log = host_log,
		.is_monitored = host_is_monitored,
		.publish = host_publish,
		.dns_open = host_dns_open,
		.store_write = host_store_write,
		.store_remove = host_store_remove,
		.store_load = host_store_load,
		.nic_check_subnet = host_check_subnet,
	};
	sim_call_ops(&sim->ops);
	sim_etcd_ops(&sim->ops);
	sim_label_ops(&sim->ops);
	sim_probe_ops(&sim->ops);
	sim_trace_ops(&sim->ops);
	fabric_init(&sim->fabric, &config->fabric);
	fluid_init(&sim->fluid, &sim->fabric, &sim->events);
	sim->etcd = sim_etcd_create(&sim->events);
	sim->hosts = xcalloc(topo_nr_hosts(sim->fabric.topo), sizeof(struct sim_host *));
	return sim;
}

static void host_close(struct sim_host *host)
{
	sim_engine_stop(host);
	for (struct sim_nic *nic = host->nics; nic < host->nics + host->nr_nics; nic++) {
		while (nic->qps.n)
			sim_qp_close(host->sim, nic->qps.at[nic->qps.n - 1].qp);
	}
}

static void host_free(struct sim_host *host)
{
	for (struct sim_nic *nic = host->nics; nic < host->nics + host->nr_nics; nic++) {
		vec_free(&nic->module.rules);
		vec_free(&nic->qps);
	}
	vec_free(&host->tasks);
	json_decref(host->store);
	json_decref(host->state);
	free(host);
}

void sim_destroy(struct sim *sim)
{
	uint32_t nr_hosts = topo_nr_hosts(sim->fabric.topo);

	for (uint32_t i = 0; i < nr_hosts; i++)
		if (sim->hosts[i])
			host_close(sim->hosts[i]);
	sim_etcd_destroy(sim->etcd);
	fluid_free(&sim->fluid);
	events_free(&sim->events);
	for (uint32_t i = 0; i < nr_hosts; i++)
		if (sim->hosts[i])
			host_free(sim->hosts[i]);
	fabric_free(&sim->fabric);
	free(sim->hosts);
	free(sim);
}

void sim_run(struct sim *sim, uint64_t ns)
{
	uint64_t until_ns = sim_now(sim) + ns;

	while (events_step(&sim->events, until_ns))
		;
}

uint32_t sim_host_of(const struct topo *topo, uint32_t endpoint, uint32_t *rail)
{
	uint32_t rails = topo->rails ?: 1;
	uint32_t stride = topo->rails ? topo->span[topo->rail_level - 1] : 1;

	*rail = endpoint / stride % rails;
	return endpoint / stride / rails * stride + endpoint % stride;
}

uint32_t sim_endpoint_of(const struct topo *topo, uint32_t host, uint32_t rail)
{
	return topo->rails ? topo_rail_port(topo, host, rail) : host;
}

/* It is a hardware NIC, of a kind whose driver takes the label. */
static void nic_init(struct sim_host *host, uint32_t rail)
{
	const struct fabric *fabric = &host->sim->fabric;
	uint32_t endpoint = sim_endpoint_of(fabric->topo, host->number, rail);
	struct sim_nic *nic = &host->nics[rail];

	*nic = (struct sim_nic){ host, endpoint, .last_qpn = rng_below(&host->rng, MAX_FIRST_QPN) };
	nic->nic = (struct nic){
		.ifindex = FIRST_IFINDEX + rail,
		.mtu = fabric->config.mtu,
		.rdma_port = 1,
		.driver = "mlx5_core",
		.offloaded = true,
		.mbit = fabric->config.mbit,
		.up = !fabric->links[(size_t)2 * endpoint].shut,
		.numa_node = -1,
	};
	*(fabric->config.addresses.ipv6 ? &nic->nic.addr6 : &nic->nic.addr4) =
		fabric_addr(fabric, endpoint);
	snprintf(nic->nic.name, sizeof(nic->nic.name), "h%u", endpoint);
	snprintf(nic->nic.rdma_name, sizeof(nic->nic.rdma_name), "mlx5_%u", rail);
	host->config.devs[host->config.nr_devs++] = nic->nic.name;
}

struct sim_host *sim_host(struct sim *sim, uint32_t number)
{
	uint32_t nr_nics = sim->fabric.topo->rails ?: 1;
	struct sim_host *host = sim->hosts[number];

	if (host)
		return host;
	host = xcalloc(1, sizeof(*host) + nr_nics * sizeof(*host->nics));
	host->io.ops = &sim->ops;
	host->sim = sim;
	host->number = number;
	host->rng = mix64(mix64(sim->config.fabric.seed) + number + 1);
	host->clock_ahead_ns = (1 + rng_below(&host->rng, MAX_CLOCK_AHEAD_US)) * NSEC_PER_USEC;
	host->task_ns = sim->config.task_ns;
	host->task_end.fire = host_task_end;
	host->store = json_object();
	host->state = json_object();
	host->config.actuator = "auto";
	host->config.scheme = PLAN_DEFAULT_SCHEME;
	host->config.cluster = (struct cluster_config){
		.etcd.endpoints = sim->config.etcd ? "http://etcd.invalid:2379" : NULL,
		.prefix = CLUSTER_DEFAULT_PREFIX,
		.ttl = CLUSTER_DEFAULT_TTL,
	};
	host->nr_nics = nr_nics;
	for (uint32_t rail = 0; rail < nr_nics; rail++)
		nic_init(host, rail);
	sim->hosts[number] = host;
	return host;
}

struct sim_nic *sim_nic(struct sim *sim, uint32_t endpoint)
{
	uint32_t rail;
	struct sim_host *host = sim_host(sim, sim_host_of(sim->fabric.topo, endpoint, &rail));

	return &host->nics[rail];
}

struct sim_nic *sim_io_nic(struct io *io, const struct nic *nic)
{
	struct sim_host *host = sim_io_host(io);
	uint32_t rail = 0;

	while (rail + 1 < host->nr_nics && strcmp(host->nics[rail].nic.name, nic->name) != 0)
		rail++;
	return &host->nics[rail];
}

int sim_engine_start(struct sim_host *host, struct error *err)
{
	struct nic nics[TOPO_MAX_RAILS];

	assert(!host->engine);
	for (uint32_t rail = 0; rail < host->nr_nics; rail++)
		nics[rail] = host->nics[rail].nic;
	host->engine = engine_start(&host->config, &host->io, nics, err);
	host->has_run = true;
	return host->engine ? 0 : error_prefix(err, "the engine of host %u: ", host->number);
}

void sim_engine_stop(struct sim_host *host)
{
	if (host->engine)
		engine_stop(host->engine);
	host->engine = NULL;
}

json_t *sim_command(struct sim_host *host, const char *command, json_t *args, struct error *err)
{
	json_t *result = NULL;

	args = args ?: json_object();
	json_object_set_new(args, "command", json_string(command));
	if (host->engine)
		result = engine_command(host->engine, args, err);
	else
		error_set(err, "no engine runs on host %u", host->number);
	json_decref(args);
	return result;
}

void sim_nic_changed(struct sim_nic *nic)
{
	if (nic->host->engine)
		engine_nic_present(nic->host->engine, nic - nic->host->nics, &nic->nic);
}

size_t sim_json_size(json_t *value)
{
	size_t size = 1, i;
	const char *key;
	json_t *item;

	if (json_is_string(value))
		return json_string_length(value) + 2;
	if (!json_is_object(value) && !json_is_array(value))
		return json_dumpb(value, NULL, 0, JSON_ENCODE_ANY);
	json_object_foreach(value, key, item)
		size += strlen(key) + 4 + sim_json_size(item);
	json_array_foreach(value, i, item)
		size += 1 + sim_json_size(item);
	return MAX(size, 2);
}
