// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reads the output of NCCL_DEBUG=INFO, from NCCL 2.4 on, in three passes. The first collects the
 * processes, their communicators and the ends of their connections. The second matches each sending
 * end with a receiving one. The third turns each connection into flows between NICs.
 *
 * A record is "HOST:PID:TID [GPU] NCCL INFO MESSAGE", with anything before it. One that is cut
 * short is skipped: its loss shows when the ends are matched.
 */
#include "formats/nccl.h"

#include <stdio.h>
#include <string.h>

#include "formats/hosts.h"
#include "formats/lines.h"

#define NCCL_MAX_RANKS (1U << 20)
#define NCCL_MAX_RECORDS (1U << 23)
#define NCCL_MAX_DEVICES 256
#define NCCL_MAX_PORTS 4
#define MARK " NCCL INFO "
#define DIGITS "0123456789"
#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-." DIGITS
#define MAX_COMMS_PER_PROCESS 4096
#define MAX_QPS 128
#define RAY_MARK "x across cluster]"
#define MAX_RANGES_TEXT 200
#define WAY_OUT "give the whole log of every rank"

struct place {
	const char *path; /* NULL for none */
	unsigned int line;
};

/* One or more ports that NCCL uses as one. A port is known by its number in NCCL's list. */
struct nccl_device {
	uint32_t nr_ports;
	uint32_t ports[NCCL_MAX_PORTS];
};

struct nccl_port {
	char name[64];
	uint32_t number; /* on its card */
	bool infiniband;
};

struct nccl_process {
	uint32_t host;
	uint32_t qps; /* for each port of a connection; 0 for the default */
	uint32_t last_member;
	uint32_t run; /* an earlier process that communicators join it to, or itself */
	struct place start;
	struct place restart; /* where it listed its NICs again, until its next communicator */
	VEC(struct nccl_port) ports;
	VEC(struct nccl_device) devices;
};

/* What all ranks of a communicator say alike. Before 2.16, only the size is known. */
struct nccl_comm {
	uint64_t id;
	uint32_t nr_ranks;
	uint32_t parent, split, color;
	uint32_t twins; /* how many that look the same the GPU had joined before */
	uint32_t padding;
};

/* A rank of a communicator. */
struct nccl_member {
	uint64_t pointer, bus_id;
	uint32_t process, gpu, comm, rank;
	uint32_t turn; /* how many communicators of that size the GPU had joined before */
	uint32_t previous; /* in the process, or INTERN_NONE */
	bool complete;
};

struct nccl_link {
	uint32_t channel, index, src, dst;
};

enum nccl_use {
	NCCL_OTHER,
	NCCL_RING,
	NCCL_TREE,
};

/* One end of a connection over the network. The line does not say of which communicator. */
struct nccl_end {
	struct nccl_link link;
	uint32_t process, device;
	uint32_t batch; /* indexes uses */
	bool sends;
};

struct nccl_log {
	struct name_set hosts;
	struct intern process_keys, thread_keys, comms;
	VEC(struct nccl_process) processes;
	VEC(uint32_t) batches; /* the one that each thread is connecting */
	VEC(enum nccl_use) uses;
	VEC(struct nccl_member) members;
	VEC(struct nccl_end) ends;
	struct place now,
		ray_mark; /* the line at hand, and the first that Ray has folded others into */
	bool ends_folded; /* Ray has folded lines about connections */
	char other_net[32]; /* a transport other than verbs, if one was seen */
};

struct nccl_connection {
	const struct nccl_end *send, *receive;
	const struct nccl_member *sender;
};

struct nccl_connections {
	struct nccl_connection *at;
	size_t n, cap;
};

struct record {
	struct nccl_log *log;
	uint32_t process, tid;
	struct error *err;
};

struct id_key {
	uint32_t owner, id;
};

static const struct nccl_comm *nccl_comm(const struct nccl_log *log, uint32_t comm)
{
	return intern_key(&log->comms, comm);
}

static int fail_second_run(const struct nccl_log *log, const struct nccl_process *process,
			   struct place start, struct error *err)
{
	return error_set(err, "a second run starts at %s:%u, on %s; give the log of one run",
			 start.path, start.line, log->hosts.names.at[process->host]);
}

/* Each take moves @at past what it reads, or gives false. */
static bool take(const char **at, const char *text)
{
	if (strncmp(*at, text, strlen(text)) != 0)
		return false;
	*at += strlen(text);
	return true;
}

static bool take_number(const char **at, uint32_t *number)
{
	size_t len = strspn(*at, DIGITS);

	if (!len || len > 9)
		return false;
	*number = strtoul(*at, NULL, 10);
	*at += len;
	return true;
}

/* The GPU's bus ID or number may follow. */
static bool take_rank(const char **at, uint32_t *rank)
{
	if (!take_number(at, rank))
		return false;
	if (!take(at, "["))
		return true;
	*at += strspn(*at, DIGITS "abcdef");
	return take(at, "]");
}

/* The value after @label, or 0. */
static uint64_t field(const char *text, const char *label)
{
	const char *at = strstr(text, label);

	return at ? strtoull(at + strlen(label), NULL, 0) : 0;
}

static struct nccl_process *record_process(const struct record *record)
{
	return &record->log->processes.at[record->process];
}

static uint32_t *record_batch(const struct record *record)
{
	struct nccl_log *log = record->log;
	uint32_t thread =
		intern_add(&log->thread_keys, &(struct id_key){ record->process, record->tid });

	if (thread == log->batches.n)
		*vec_push(&log->batches) = INTERN_NONE;
	if (log->batches.at[thread] == INTERN_NONE) {
		log->batches.at[thread] = log->uses.n;
		*vec_push(&log->uses) = NCCL_OTHER;
	}
	return &log->batches.at[thread];
}

/* "Connected all rings" says what the thread's last connections were for. */
static void read_connected(const struct record *record, enum nccl_use use)
{
	uint32_t *batch = record_batch(record);

	record->log->uses.at[*batch] = use;
	*batch = INTERN_NONE;
}

/* Plugins have names of all kinds, but those that use verbs list their NICs as NCCL itself does. */
static bool net_is_verbs(const char *name, const struct nccl_process *process)
{
	return take(&name, "IB") || (process->ports.n && !take(&name, "Socket"));
}

/* "00/0 : 3[3] -> 8[0] [send] via NET/IB/2/GDRDMA" */
static void read_channel(const struct record *record, const char *at)
{
	struct nccl_end end = { .process = record->process };
	struct nccl_link *link = &end.link;
	struct nccl_log *log = record->log;

	if (!take_number(&at, &link->channel) ||
	    (take(&at, "/") && !take_number(&at, &link->index)) || !take(&at, " : ") ||
	    !take_rank(&at, &link->src) || !take(&at, " -> ") || !take_rank(&at, &link->dst))
		return;
	end.sends = take(&at, " [send] via NET/");
	if (!end.sends && !take(&at, " [receive] via NET/"))
		return;
	if (strchr(at, '/') && !net_is_verbs(at, record_process(record))) {
		snprintf(log->other_net, sizeof(log->other_net), "%.*s", (int)strcspn(at, "/"), at);
		return;
	}
	at += strcspn(at, "/");
	if (!take(&at, "/") || !take_number(&at, &end.device))
		return;
	end.batch = *record_batch(record);
	*vec_push(&log->ends) = end;
}

static void device_add_port(struct nccl_process *process, uint32_t index, uint32_t port, bool first)
{
	struct nccl_device *device;

	while (process->devices.n <= index)
		(void)vec_push(&process->devices);
	device = &process->devices.at[index];
	device->nr_ports = first ? 0 : device->nr_ports;
	if (device->nr_ports < NCCL_MAX_PORTS)
		device->ports[device->nr_ports++] = port;
}

static bool take_index(const char **at, uint32_t *index)
{
	*at += strspn(*at, " ,");
	return take(at, "[") && take_number(at, index) && *index < NCCL_MAX_DEVICES &&
	       take(at, "]");
}

/* "mlx5_0:1/RoCE" */
static void take_port(const char **at, struct nccl_process *process, uint32_t index)
{
	struct nccl_port *port;

	while (process->ports.n <= index)
		(void)vec_push(&process->ports);
	port = &process->ports.at[index];
	take(at, " ");
	snprintf(port->name, sizeof(port->name), "%.*s", (int)strspn(*at, HOST_LETTERS), *at);
	*at += strspn(*at, HOST_LETTERS);
	if (!take(at, ":") || !take_number(at, &port->number))
		port->number = 1;
	*at += strcspn(*at, "/");
	port->infiniband = take(at, "/IB");
	*at += strcspn(*at, " ,}");
}

/* " [0]mlx5_0:1/RoCE [1]={[1] mlx5_1:1/RoCE, [2] mlx5_2:1/RoCE} [RO]; OOB ..." */
static void read_devices(const struct record *record, const char *at)
{
	struct nccl_process *process = record_process(record);
	uint32_t index, port;

	if (process->ports.n && process->last_member != INTERN_NONE)
		process->restart = record->log->now;
	while (take_index(&at, &index)) {
		if (!take(&at, "={")) {
			take_port(&at, process, index);
			device_add_port(process, index, index, true);
			continue;
		}
		for (bool first = true; take_index(&at, &port); first = false) {
			take_port(&at, process, port);
			device_add_port(process, index, port, first);
		}
		take(&at, "}");
	}
}

/* "[4] name=mlx5_0+mlx5_1 speed=..." Two ports of one card have one name, and come in order. */
static void read_fused(const struct record *record, const char *at)
{
	struct nccl_process *process = record_process(record);
	uint32_t index;
	bool first = true;

	if (!take_index(&at, &index) || !take(&at, " name="))
		return;
	for (uint32_t n = 0, port = 0; n < process->ports.n; n++) {
		const char *name = at;

		if (take(&name, process->ports.at[port].name) && (*name == '+' || *name == ' ')) {
			device_add_port(process, index, port, first);
			if (*name == ' ')
				return;
			at = name + 1;
			first = false;
			n = 0;
		}
		port = (port + 1) % process->ports.n;
	}
}

static bool comms_look_alike(const struct nccl_comm *a, const struct nccl_comm *b)
{
	return !memcmp(a, b, offsetof(struct nccl_comm, twins));
}

static uint32_t record_comm_at(const struct record *record, uint64_t pointer)
{
	const struct nccl_member *members = record->log->members.at;
	uint32_t m = record_process(record)->last_member;

	while (m != INTERN_NONE && members[m].pointer != pointer)
		m = members[m].previous;
	return m == INTERN_NONE ? m : members[m].comm;
}

/* A communicator that was named before, at its start or in a copy of the log, is the same one. */
static int record_join(const struct record *record, struct nccl_member *member,
		       struct nccl_comm *comm)
{
	struct nccl_process *process = record_process(record);
	struct nccl_log *log = record->log;
	unsigned int n = 0;

	for (uint32_t m = process->last_member; m != INTERN_NONE; m = log->members.at[m].previous) {
		struct nccl_member *old = &log->members.at[m];
		const struct nccl_comm *other = nccl_comm(log, old->comm);

		if (++n == MAX_COMMS_PER_PROCESS)
			return error_set(record->err,
					 "a process has over %d communicators; give a shorter log",
					 MAX_COMMS_PER_PROCESS);
		if (old->gpu != member->gpu)
			continue;
		if (old->pointer == member->pointer && comms_look_alike(other, comm)) {
			old->complete |= member->complete;
			process->restart.path = NULL;
			return 0;
		}
		comm->twins += comms_look_alike(other, comm);
		member->turn += other->nr_ranks == comm->nr_ranks;
	}
	/* A container gives each run the same process IDs. */
	if (process->restart.path)
		return fail_second_run(log, process, process->restart, record->err);
	member->comm = intern_add(&log->comms, comm);
	member->previous = process->last_member;
	process->last_member = log->members.n;
	*vec_push(&log->members) = *member;
	return 0;
}

/* "comm 0x55d0 rank 3 nranks 16 cudaDev 3 ... commId 0x5ae7 - Init COMPLETE" */
static int read_init(const struct record *record, const char *text, bool complete)
{
	struct nccl_member member = {
		.pointer = field(text, "comm "),
		.process = record->process,
		.gpu = field(text, " cudaDev "),
		.complete = complete,
	};
	struct nccl_comm comm = {
		.id = field(text, " commId "),
		.parent = record_comm_at(record, field(text, " parent ")),
		.split = field(text, "Count "),
		.color = field(text, " color "),
	};
	const char *at = strstr(text, " rank "), *bus = strstr(text, " busId ");

	member.bus_id = bus ? strtoull(bus + strlen(" busId "), NULL, 16) : member.gpu;
	if (!at || !take(&at, " rank ") || !take_number(&at, &member.rank) ||
	    !take(&at, " nranks ") || !take_number(&at, &comm.nr_ranks) || !take(&at, " cudaDev "))
		return 0;
	if (member.rank >= comm.nr_ranks || comm.nr_ranks > NCCL_MAX_RANKS)
		return error_set(record->err, "rank %u of %u cannot be; the most ranks are %u",
				 member.rank, comm.nr_ranks, NCCL_MAX_RANKS);
	return record_join(record, &member, &comm);
}

static int read_message(const struct record *record, const char *at)
{
	uint32_t qps;

	if (take(&at, "Channel ") || take(&at, "Ring "))
		read_channel(record, at);
	else if (take(&at, "Connected all rings"))
		read_connected(record, NCCL_RING);
	else if (take(&at, "Connected all trees"))
		read_connected(record, NCCL_TREE);
	else if (take(&at, "NET/IB : Using"))
		read_devices(record, at);
	else if (take(&at, "NET/IB : Made virtual device"))
		read_fused(record, at);
	else if (take(&at, "NCCL_IB_QPS_PER_CONNECTION set by environment to ") &&
		 take_number(&at, &qps))
		record_process(record)->qps = MIN(qps, MAX_QPS);
	else if (strstr(at, "- Init START") || strstr(at, "- Init COMPLETE"))
		return read_init(record, at, strstr(at, "- Init COMPLETE"));
	return 0;
}

/* Steps back over one or more @letters and the @separator before them, or gives NULL. */
static char *back_over(const char *start, char *at, const char *letters, char separator)
{
	const char *end = at;

	while (at && at > start && strchr(letters, at[-1]))
		at--;
	if (!at || at == end || (separator && (at == start || *--at != separator)))
		return NULL;
	return at;
}

/* A colour code, such as ESC [0m, may touch the host's name. */
static char *skip_colour(const char *start, char *host)
{
	char *code = back_over(start, host + strspn(host, DIGITS), DIGITS ";", '[');

	return code && code > start && code[-1] == '\033' ? host + strspn(host, DIGITS) + 1 : host;
}

/* Reads the prefix that ends at @mark, and ends the text before it there. */
static bool record_begin(struct record *record, const char *start, char *mark)
{
	char *gpu = back_over(start, mark, DIGITS "[]-", ' '), *tid, *pid, *host;
	struct nccl_log *log = record->log;
	struct error ignored;
	struct id_key key;

	tid = back_over(start, gpu, DIGITS, ':');
	pid = back_over(start, tid, DIGITS, ':');
	host = back_over(start, pid, HOST_LETTERS, 0);
	if (!host)
		return false;
	host = skip_colour(start, host + strspn(host, ".-"));
	*pid = '\0';
	if (host >= pid || name_check(host, &ignored))
		return false;
	key = (struct id_key){ name_set_add(&log->hosts, host), strtoul(pid + 1, NULL, 10) };
	record->tid = strtoul(tid + 1, NULL, 10);
	record->process = intern_add(&log->process_keys, &key);
	if (record->process == log->processes.n)
		*vec_push(&log->processes) = (struct nccl_process){ .host = key.owner,
								    .last_member = INTERN_NONE,
								    .run = record->process,
								    .start = log->now };
	*host = '\0';
	return true;
}

/* A launcher that relays output in pieces can put several records on a line. */
static int log_take_line(void *context, const struct line *line, struct error *err)
{
	struct record record = { .log = context, .err = err }, next = record;
	struct nccl_log *log = context;
	char *message = NULL, *start = line->text, *mark;

	log->now.line = line->number;
	if (strstr(start, RAY_MARK)) {
		if (!log->ray_mark.path)
			log->ray_mark = log->now;
		log->ends_folded |= strstr(start, MARK) && strstr(start, " via NET/");
	}
	do {
		bool begun;

		mark = strstr(start, MARK);
		begun = mark && record_begin(&next, start, mark);
		if (mark)
			*mark = '\0';
		if (message && read_message(&record, message))
			return -1;
		record = next;
		start = mark ? mark + strlen(MARK) : NULL;
		message = begun ? start : NULL;
	} while (mark);
	if (log->ends.n + log->members.n + log->uses.n + log->processes.n > NCCL_MAX_RECORDS)
		return error_set(err, "over %u ranks and connections; give a shorter log",
				 NCCL_MAX_RECORDS);
	return 0;
}

/* The caller frees @log, on failure too. */
static int nccl_log_read(struct nccl_log *log, const char *const *paths, size_t n,
			 struct error *err)
{
	*log = (struct nccl_log){
		.process_keys = INTERN_INIT(struct id_key),
		.thread_keys = INTERN_INIT(struct id_key),
		.comms = INTERN_INIT(struct nccl_comm),
	};
	for (size_t i = 0; i < n; i++) {
		log->now.path = paths[i];
		if (lines_read_raw(paths[i], log_take_line, log, err))
			return -1;
	}
	return 0;
}

static void nccl_log_free(struct nccl_log *log)
{
	vec_for_each(process, &log->processes) {
		vec_free(&process->ports);
		vec_free(&process->devices);
	}
	name_set_free(&log->hosts);
	intern_free(&log->process_keys);
	intern_free(&log->thread_keys);
	intern_free(&log->comms);
	vec_free(&log->processes);
	vec_free(&log->batches);
	vec_free(&log->uses);
	vec_free(&log->members);
	vec_free(&log->ends);
}

static uint32_t process_run(struct nccl_log *log, uint32_t i)
{
	struct nccl_process *processes = log->processes.at;

	while (processes[i].run != i)
		i = processes[i].run = processes[processes[i].run].run;
	return i;
}

/* The processes that communicators join, directly or not, are one run. */
static void log_join_runs(struct nccl_log *log)
{
	uint32_t *firsts = xcalloc(log->comms.n, sizeof(*firsts)); /* a process, plus one */

	vec_for_each(member, &log->members) {
		uint32_t ours = process_run(log, member->process), theirs;

		firsts[member->comm] = firsts[member->comm] ?: ours + 1;
		theirs = process_run(log, firsts[member->comm] - 1);
		log->processes.at[MAX(ours, theirs)].run = MIN(ours, theirs);
	}
	free(firsts);
}

/*
 * Fails if two runs use one GPU. Communicators with no IDs look alike, so runs are also told by two
 * processes that hold the same rank on that GPU.
 */
static int log_check_one_run(struct nccl_log *log, struct error *err)
{
	struct gpu_key {
		uint64_t host, bus_id;
	};
	struct intern gpus = INTERN_INIT(struct gpu_key);
	const struct nccl_member **firsts =
		xcalloc(log->members.n, sizeof(const struct nccl_member *));
	uint32_t second = INTERN_NONE;

	log_join_runs(log);
	vec_for_each(member, &log->members) {
		struct gpu_key key = { log->processes.at[member->process].host, member->bus_id };
		uint32_t gpu = intern_add(&gpus, &key), run = process_run(log, member->process);
		const struct nccl_member *first = firsts[gpu] ?: member;

		firsts[gpu] = first;
		if (run != process_run(log, first->process))
			second = MIN(second, MAX(run, process_run(log, first->process)));
		else if (first->process != member->process && first->comm == member->comm &&
			 first->rank == member->rank)
			second = MIN(second, member->process);
	}
	intern_free(&gpus);
	free(firsts);
	if (second == INTERN_NONE)
		return 0;
	return fail_second_run(log, &log->processes.at[second], log->processes.at[second].start,
			       err);
}

struct rank_key {
	uint32_t comm, rank;
};

/* The owner is a communicator or a process. */
struct link_of {
	uint32_t owner;
	struct nccl_link link;
};

struct matcher {
	const struct nccl_log *log;
	struct intern ranks;
	VEC(uint32_t) rank_processes; /* indexed like ranks */
	uint32_t *nr_seen; /* of each communicator */
	bool *ambiguous; /* it is several that cannot be told apart */
	struct intern receivers;
	VEC(uint32_t) heads; /* of each receiver's list of receiving ends that are still free */
	uint32_t *nexts;
	struct intern made; /* the communicators' links that have both ends */
	struct intern missing; /* of ranks */
};

static void matcher_add_rank(struct matcher *m, const struct nccl_member *member)
{
	if (intern_add(&m->ranks, &(struct rank_key){ member->comm, member->rank }) <
	    m->rank_processes.n) {
		m->ambiguous[member->comm] = true;
		return;
	}
	*vec_push(&m->rank_processes) = member->process;
	m->nr_seen[member->comm]++;
}

static void matcher_start(struct matcher *m, const struct nccl_log *log)
{
	*m = (struct matcher){
		.log = log,
		.ranks = INTERN_INIT(struct rank_key),
		.nr_seen = xcalloc(log->comms.n, sizeof(*m->nr_seen)),
		.ambiguous = xcalloc(log->comms.n, sizeof(*m->ambiguous)),
		.receivers = INTERN_INIT(struct link_of),
		.nexts = xcalloc(log->ends.n, sizeof(*m->nexts)),
		.made = INTERN_INIT(struct link_of),
		.missing = INTERN_INIT(struct rank_key),
	};
	vec_for_each(member, &log->members)
		if (member->complete)
			matcher_add_rank(m, member);
	for (size_t e = log->ends.n; e--;) {
		const struct nccl_end *end = &log->ends.at[e];
		uint32_t i;

		if (end->sends)
			continue;
		i = intern_add(&m->receivers, &(struct link_of){ end->process, end->link });
		if (i == m->heads.n)
			*vec_push(&m->heads) = INTERN_NONE;
		m->nexts[e] = m->heads.at[i];
		m->heads.at[i] = e;
	}
}

static void matcher_free(struct matcher *m)
{
	intern_free(&m->ranks);
	vec_free(&m->rank_processes);
	free(m->nr_seen);
	free(m->ambiguous);
	intern_free(&m->receivers);
	vec_free(&m->heads);
	free(m->nexts);
	intern_free(&m->made);
	intern_free(&m->missing);
}

static bool rank_is_missing(const struct matcher *m, uint32_t comm, uint32_t rank)
{
	const struct rank_key key = { comm, rank };

	return intern_find(&m->ranks, &key) == INTERN_NONE ||
	       intern_find(&m->missing, &key) != INTERN_NONE;
}

static int fail_missing(const struct matcher *m, uint32_t comm, struct error *err)
{
	uint32_t nr_ranks = nccl_comm(m->log, comm)->nr_ranks, count = 0;
	char text[2 * MAX_RANGES_TEXT] = "", *at = text;

	for (uint32_t first = 0, end; first < nr_ranks; first = end + 1) {
		for (end = first; end < nr_ranks && rank_is_missing(m, comm, end);)
			end++;
		count += end - first;
		if (end == first || at > text + MAX_RANGES_TEXT)
			continue;
		at += sprintf(at, "%s%u", at > text ? "," : "", first);
		if (end - first > 1)
			at += sprintf(at, "-%u", end - 1);
	}
	return error_set(
		err, "the log lacks lines of rank%s %s%s of a communicator of %u; " WAY_OUT,
		count > 1 ? "s" : "", text, at > text + MAX_RANGES_TEXT ? "..." : "", nr_ranks);
}

/* A process's communicators, the newest first, in which it could have logged @end. Free it. */
static const struct nccl_member **end_members(const struct nccl_log *log,
					      const struct nccl_end *end, size_t *n)
{
	uint32_t rank = end->sends ? end->link.src : end->link.dst;
	VEC(const struct nccl_member *) list = {};

	for (uint32_t i = log->processes.at[end->process].last_member; i != INTERN_NONE;
	     i = log->members.at[i].previous) {
		const struct nccl_member *member = &log->members.at[i];

		if (member->rank == rank &&
		    nccl_comm(log, member->comm)->nr_ranks > MAX(end->link.src, end->link.dst))
			*vec_push(&list) = member;
	}
	*n = list.n;
	return list.at;
}

/* Takes the receiving end that @send has in @member's communicator, if there is one. */
static const struct nccl_end *matcher_take(struct matcher *m, const struct nccl_end *send,
					   const struct nccl_member *member)
{
	const struct link_of made = { member->comm, send->link };
	uint32_t rank = intern_find(&m->ranks, &(struct rank_key){ member->comm, send->link.dst });
	const struct link_of receiver = { m->rank_processes.at[rank], send->link };
	uint32_t i = intern_find(&m->receivers, &receiver), e;

	if (m->ambiguous[member->comm] || i == INTERN_NONE || m->heads.at[i] == INTERN_NONE ||
	    intern_find(&m->made, &made) != INTERN_NONE)
		return NULL;
	intern_add(&m->made, &made);
	e = m->heads.at[i];
	m->heads.at[i] = m->nexts[e];
	return &m->log->ends.at[e];
}

/*
 * Explains an end that has no partner. If every communicator that it could belong to has that
 * connection, it is a copy.
 */
static int matcher_blame(struct matcher *m, const struct nccl_end *end, struct error *err)
{
	const struct nccl_log *log = m->log;
	uint32_t other = end->sends ? end->link.dst : end->link.src, comm = INTERN_NONE;
	size_t n;
	const struct nccl_member **members = end_members(log, end, &n);

	for (size_t i = 0; i < n && (comm == INTERN_NONE || !m->ambiguous[comm]); i++)
		if (intern_find(&m->made, &(struct link_of){ members[i]->comm, end->link }) ==
		    INTERN_NONE)
			comm = members[i]->comm;
	free(members);
	if (!n)
		return error_set(
			err, "the log lacks the 'Init COMPLETE' line of rank %u, on %s; " WAY_OUT,
			end->sends ? end->link.src : end->link.dst,
			log->hosts.names.at[log->processes.at[end->process].host]);
	if (comm != INTERN_NONE && m->ambiguous[comm])
		return error_set(err,
				 "the log has several communicators of %u ranks and no IDs to tell "
				 "them apart; add each as a job, or use NCCL 2.16 or later",
				 nccl_comm(log, comm)->nr_ranks);
	if (comm != INTERN_NONE)
		intern_add(&m->missing, &(struct rank_key){ comm, other });
	return 0;
}

static int matcher_connect(struct matcher *m, struct nccl_connections *connections,
			   const struct nccl_end *send, struct error *err)
{
	const struct nccl_end *receive = NULL;
	size_t n;
	const struct nccl_member **members = end_members(m->log, send, &n);

	while (n && !receive)
		receive = matcher_take(m, send, members[--n]);
	if (receive)
		*vec_push(connections) = (struct nccl_connection){ send, receive, members[n] };
	free(members);
	return receive ? 0 : matcher_blame(m, send, err);
}

static int matcher_run(struct matcher *m, struct nccl_connections *connections, struct error *err)
{
	const struct nccl_log *log = m->log;

	for (uint32_t comm = 0; comm < log->comms.n; comm++)
		if (m->nr_seen[comm] < nccl_comm(log, comm)->nr_ranks)
			return fail_missing(m, comm, err);
	vec_for_each(end, &log->ends)
		if (end->sends && matcher_connect(m, connections, end, err))
			return -1;
	vec_for_each(head, &m->heads)
		if (*head != INTERN_NONE && matcher_blame(m, &log->ends.at[*head], err))
			return -1;
	if (m->missing.n)
		return fail_missing(m, ((const struct rank_key *)intern_key(&m->missing, 0))->comm,
				    err);
	return 0;
}

/* Joins the two ends of each connection, or names the ranks whose lines are missing. */
static int nccl_match(struct nccl_connections *connections, const struct nccl_log *log,
		      struct error *err)
{
	struct matcher m;
	int ret;

	matcher_start(&m, log);
	ret = matcher_run(&m, connections, err);
	matcher_free(&m);
	return ret;
}

/* Communicators of one size that their GPUs joined in the same order are taken to run together. */
struct phase_key {
	uint32_t nr_ranks, turn, use;
};

struct pair_key {
	uint32_t src, dst, phase;
};

struct log_host {
	const uint32_t *nics; /* from the hosts file, by rail; or NULL */
	const char *devices; /* likewise, as "NAME,NAME,..." */
	const struct nccl_port *port; /* the first that it was seen to use */
	uint32_t nr_devices; /* one more than the highest that it uses */
};

struct converter {
	const struct nccl_log *log;
	struct flows *flows;
	struct name_set names;
	struct log_host *hosts;
	struct host_nics listed;
	struct name_set ports; /* those of the processes that list every rail */
	VEC(uint32_t) port_rails; /* RAIL_NONE where those processes disagree */
	struct intern phases, pairs;
	VEC(uint32_t) counts; /* of each pair's flows */
};

struct port_text {
	char text[80];
};

static struct port_text port_format(const struct nccl_port *port)
{
	struct port_text out;

	snprintf(out.text, sizeof(out.text), "%s:%u", port->name, port->number);
	return out;
}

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

/* The shortest lists of NICs that cover all rails show which name belongs to which rail. */
static void converter_learn_ports(struct converter *c)
{
	uint32_t nr_rails = c->listed.rails.nr_rails;
	size_t shortest = SIZE_MAX;

	vec_for_each(process, &c->log->processes)
		if (process->ports.n >= nr_rails)
			shortest = MIN(shortest, process->ports.n);
	vec_for_each(process, &c->log->processes) {
		for (uint32_t rail = 0; process->ports.n == shortest && rail < nr_rails; rail++) {
			uint32_t id =
				name_set_add(&c->ports, port_format(&process->ports.at[rail]).text);

			if (id == c->port_rails.n)
				*vec_push(&c->port_rails) = rail;
			else if (c->port_rails.at[id] != rail)
				c->port_rails.at[id] = RAIL_NONE;
		}
	}
}

/* Gives the place of "NAME" or "NAME:PORT" in @list, or RAIL_NONE. */
static uint32_t devices_find(const char *list, const struct nccl_port *port)
{
	char *copy = xstrdup(list), *rest = copy;
	uint32_t found = RAIL_NONE;

	for (uint32_t rail = 0; rest && found == RAIL_NONE; rail++) {
		const char *name = text_trim(strsep(&rest, ","));

		if (!strcmp(name, port->name) || !strcmp(name, port_format(port).text))
			found = rail;
	}
	free(copy);
	return found;
}

/*
 * NCCL numbers only the NICs that are up and that it may use. So a number gives the rail only if
 * the process lists as many NICs as the hosts file does, and otherwise the name must.
 */
static uint32_t converter_rail(const struct converter *c, const struct nccl_process *process,
			       uint32_t port)
{
	const struct log_host *host = &c->hosts[process->host];
	uint32_t present[TOPO_MAX_RAILS], nr_present = 0, id;

	if (host->devices)
		return devices_find(host->devices, &process->ports.at[port]);
	if (process->ports.n == c->listed.rails.nr_rails)
		return port;
	for (uint32_t rail = 0; rail < c->listed.rails.nr_rails; rail++)
		if (host->nics[rail] != RAIL_NONE)
			present[nr_present++] = rail;
	if (process->ports.n == nr_present && port < nr_present)
		return present[port];
	id = name_set_find(&c->ports, port_format(&process->ports.at[port]).text);
	return id < c->port_rails.n ? c->port_rails.at[id] : RAIL_NONE;
}

static const char *converter_port_nic(struct converter *c, const struct nccl_process *process,
				      uint32_t port, struct error *err)
{
	const char *name = c->log->hosts.names.at[process->host];
	const struct nccl_port *about = &process->ports.at[port];
	struct log_host *host = &c->hosts[process->host];
	char *const *listed = c->listed.set.names.at;

	if (about->infiniband) {
		error_set(err, "%s on %s is InfiniBand, and rocemp steers only RoCE", about->name,
			  name);
		return NULL;
	}
	host->port = host->port ?: about;
	if (host->nics && (host->devices || c->listed.rails.nr_rails > 1)) {
		uint32_t rail = converter_rail(c, process, port);

		if (rail != RAIL_NONE && host->nics[rail] != RAIL_NONE)
			return listed[host->nics[rail]];
	} else if (!strcmp(host->port->name, about->name) && host->port->number == about->number) {
		return host->nics ? listed[*host->nics] : name;
	}
	error_set(err,
		  "%s uses [%u]%s, whose address the log does not give; add --hosts with a line "
		  "'%s rails=NIC,NIC,... devices=%s,...', which names each rail's device",
		  name, port, about->name, name, about->name);
	return NULL;
}

/*
 * NCCL 2.24 to 2.26 number a virtual device for each NIC or fused group after the N real ones, and
 * by default do not log them. Their ports are plain if N is 1, or if there are N of them.
 */
static struct nccl_device converter_device(const struct converter *c, const struct nccl_end *end)
{
	const struct nccl_process *process = &c->log->processes.at[end->process];
	size_t n = process->ports.n;

	if (end->device < process->devices.n && process->devices.at[end->device].nr_ports)
		return process->devices.at[end->device];
	if (end->device >= n && c->hosts[process->host].nr_devices == 2 * n)
		return (struct nccl_device){ 1, { end->device - n } };
	return (struct nccl_device){};
}

/* Gives the number of the NIC that has the @qp-th QP of @end, or INTERN_NONE. */
static uint32_t converter_nic(struct converter *c, const struct nccl_end *end, uint32_t qp,
			      struct error *err)
{
	const struct nccl_process *process = &c->log->processes.at[end->process];
	struct nccl_device device = converter_device(c, end);
	const char *nic =
		converter_port_nic(c, process, device.ports[qp % MAX(device.nr_ports, 1)], err);

	return nic ? name_set_add(&c->names, nic) : INTERN_NONE;
}

/* Gives 0 if the log does not describe the device. */
static uint32_t converter_count_qps(const struct converter *c, const struct nccl_end *end,
				    struct error *err)
{
	const struct nccl_process *process = &c->log->processes.at[end->process];
	uint32_t nr_ports = converter_device(c, end).nr_ports;

	if (!nr_ports)
		error_set(
			err,
			"no 'NET/IB' line of %s names its device %u; give the log from its start, "
			"with NCCL_DEBUG_SUBSYS=INIT,ENV,NET",
			c->log->hosts.names.at[process->host], end->device);
	return nr_ports * (process->qps ?: 1);
}

/* QPs past a rule's limit share its ports evenly, so they need no flows of their own. */
static void converter_add(struct converter *c, const struct flow *flow)
{
	uint32_t pair =
		intern_add(&c->pairs, &(struct pair_key){ flow->src, flow->dst, flow->phase });

	if (pair == c->counts.n)
		(void)vec_push(&c->counts);
	if (c->counts.at[pair]++ < NCCL_MAX_PAIR_FLOWS)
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
	uint32_t ours = converter_count_qps(c, send, err);
	uint32_t theirs = ours ? converter_count_qps(c, connection->receive, err) : 0;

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
	int ret = hosts_index_nics(&c.listed, hosts, READ_MAX_HOSTS, err);

	for (size_t i = 0; i < hosts->n; i++) {
		uint32_t host = log_find_host(log, hosts->at[i]);

		if (host == INTERN_NONE)
			continue;
		c.hosts[host].nics = &c.listed.rails.nics[i * c.listed.rails.nr_rails];
		c.hosts[host].devices = hosts->devices.at[i] ?: c.hosts[host].devices;
	}
	vec_for_each(end, &log->ends) {
		struct log_host *host = &c.hosts[log->processes.at[end->process].host];

		host->nr_devices = MAX(host->nr_devices, end->device + 1);
	}
	converter_learn_ports(&c);
	for (size_t i = 0; !ret && i < connections->n; i++)
		ret = converter_take(&c, &connections->at[i], err);
	*nics = c.names.names;
	while (nics->lines.n < nics->n)
		(void)vec_push(&nics->lines);
	intern_free(&c.names.index);
	intern_free(&c.phases);
	intern_free(&c.pairs);
	vec_free(&c.counts);
	name_set_free(&c.ports);
	vec_free(&c.port_rails);
	host_nics_free(&c.listed);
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
				 "NCCL uses NET/%s and not the NICs of a 'NET/IB : Using' line, so "
				 "there is nothing to steer",
				 log->other_net);
	return error_set(err, "the log has no connection over the network; NCCL logs them at a "
			      "job's first collective, if it spans hosts");
}

/*
 * Ray prints one line for all that differ only in their numbers, so whole connections may be lost.
 */
static int log_connect(struct nccl_connections *connections, const struct nccl_log *log,
		       struct error *err)
{
	int ret = nccl_match(connections, log, err);

	if (!ret && !connections->n)
		ret = log_explain_empty(log, err);
	if (log->ends_folded || (ret && log->ray_mark.path && !*log->other_net))
		return error_set(err,
				 "%s:%u: Ray has left out lines that look alike; run the job again "
				 "with RAY_DEDUP_LOGS=0",
				 log->ray_mark.path, log->ray_mark.line);
	return ret;
}

int read_nccl(struct flows *flows, struct names *nics, const char *const *paths, size_t n,
	      const struct names *hosts, struct error *err)
{
	struct nccl_connections connections = {};
	struct nccl_log log;
	int ret;

	*flows = (struct flows){};
	*nics = (struct names){};
	ret = nccl_log_read(&log, paths, n, err) ?: log_check_one_run(&log, err);
	ret = ret ?: log_connect(&connections, &log, err);
	ret = ret ?: log_convert(flows, nics, &log, &connections, hosts, err);
	if (ret) {
		vec_free(flows);
		names_free(nics);
	}
	vec_free(&connections);
	nccl_log_free(&log);
	return ret;
}
