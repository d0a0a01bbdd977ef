/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A whole agent for each input, on a virtual clock. The operations of linux/ that parse nothing are
 * replaced. The others run as they are, with Unix sockets in place of a network. Whatever address
 * an input names, nothing leaves the process.
 *
 * Host N is 10.R.N.2 on rail R, or fd00::N02. Two hosts share a leaf, and there are two spines.
 * The agent is host 0.
 */
#ifndef ROCEMP_SELFTESTS_FUZZ_HARNESS_H
#define ROCEMP_SELFTESTS_FUZZ_HARNESS_H

#include "linux/agent.h"
#include "linux/io.h"
#include "selftests/fuzz/text.h"

#define WRAP(name) typeof(name) __wrap_##name, __real_##name

/* So much is kept of a packet that the agent sends. */
#define SENT_MAX 96

struct sent {
	int far; /* the other end of an end-to-end probe's socket */
	struct trace_socket *sock; /* of a trace */
	struct addr to;
	size_t len;
	uint8_t bytes[SENT_MAX];
};

struct answer {
	struct addr from;
	uint8_t bytes[192];
	size_t len;
};

/* fuzz_harness.c */
extern struct io_ops harness_ops; /* a target may replace more of them */
extern char harness_dir[];

/* Writes a file in the run directory, and gives its path, which holds until the next call. */
const char *harness_file(const char *name, struct text text);
/*
 * Starts an agent with what @config adds, calls @play, stops the agent and empties its directory.
 */
void harness_run(struct engine_config config, void (*play)(struct text script), struct text script);
/* Moves the clock on, and lets the agent do all that is due. */
void harness_wait(uint64_t usec);
/* Sends a line on a new connection, which it closes. Gives the reply, or NULL. */
json_t *harness_ask(int fd, struct text line);
/* Gives the engine a command. True if it has a result, and that is no empty list. */
bool harness_command(const char *json);
/* Connects to a socket in the run directory. */
int harness_dial(int type, const char *name);
/* Has the agent describe all that it knows. */
void harness_report(void);
/* Answers traces as the fabric would, until no more are sent. */
void harness_trace(void);

/* fuzz_harness_network.c */
void network_override(struct io_ops *ops);
void network_reset(void);
/* Connects to the agent's exchange, as host 2. */
int network_call(void);
/* The other end of the oldest connection that the agent has made and the caller has not taken. */
int network_answer(void);
/* Takes the oldest end-to-end @probe that the agent has sent, or else the oldest of a trace. */
bool network_take(struct sent *sent, bool probe);
/* The other end of the first NIC's socket for probe replies. */
int network_inlet(int family);
void network_deliver(int far, const struct addr *from, const void *data, size_t len);
/* The ICMP error that a trace's packet draws from the fabric. */
struct answer network_icmp(struct sent sent);
void network_deliver_icmp(const struct sent *sent, const struct addr *from, const void *data,
			  size_t len);

#endif
