/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_READ_NCCL_LOG_H
#define ROCEMP_CLI_READ_NCCL_LOG_H

/* What the lines of NCCL_DEBUG=INFO say, for NCCL 2.4 and later. */

#include "cli/read_names.h"

#define NCCL_MAX_RANKS (1U << 20)
#define NCCL_MAX_RECORDS (1U << 23)
#define NCCL_MAX_DEVICES 256
#define NCCL_MAX_PORTS 4

/* One or more ports that NCCL uses as one. A port is known by its number in NCCL's list. */
struct nccl_device {
	uint32_t nr_ports;
	uint32_t ports[NCCL_MAX_PORTS];
};

struct nccl_port {
	char name[64];
	bool infiniband;
};

struct nccl_process {
	uint32_t host;
	uint32_t qps; /* for each port of a connection; 0 for the default */
	uint32_t last_member;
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
	uint64_t pointer;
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
	char other_net[32]; /* a transport other than verbs, if one was seen */
};

/* Free @log even if it fails. */
int nccl_log_read(struct nccl_log *log, const char *const *paths, size_t n, struct error *err);
void nccl_log_free(struct nccl_log *log);

static inline const struct nccl_comm *nccl_comm(const struct nccl_log *log, uint32_t comm)
{
	return intern_key(&log->comms, comm);
}

#endif
