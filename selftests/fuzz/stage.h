/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A whole agent for each input, on a virtual clock, with Unix sockets in place of a network.
 * Whatever address an input names, nothing leaves the process.
 *
 * Host N is 10.R.N.2 on rail R, or fd00::N02. Two hosts share a leaf, and there are two spines.
 * The agent is host 0.
 */
#ifndef ROCEMP_SELFTESTS_FUZZ_STAGE_H
#define ROCEMP_SELFTESTS_FUZZ_STAGE_H

#include "linux/agent.h"
#include "linux/sys/loop.h"
#include "selftests/fuzz/text.h"

#define WRAP(name) typeof(name) __wrap_##name, __real_##name

/* So much is kept of a packet that the agent sends. */
#define SENT_MAX 96

struct sent {
	int far; /* the other end of its socket */
	struct addr to;
	size_t len;
	uint8_t bytes[SENT_MAX];
};

/* stage.c */
extern char stage_dir[];

/* Writes a file in the run directory, and gives its path, which holds until the next call. */
const char *stage_file(const char *name, struct text text);
/* Starts an agent on so many NICs, calls @play, stops the agent and empties its directory. */
void stage_run(size_t nr_nics, bool keyed, void (*play)(struct agent *agent, struct text script),
	       struct text script);
/* Moves the clock on, and lets the agent do all that is due. */
void stage_wait(uint64_t usec);
/* Sends a line on a new connection, which it closes. Gives the reply, or NULL. */
json_t *stage_ask(int fd, struct text line);
/* Sends a command to the control socket. */
void stage_command(const char *json);
/* Connects to a socket in the run directory. */
int stage_dial(int type, const char *name);
/* Has the agent describe all that it knows. */
void stage_report(void);
/* The switch that a packet from the agent meets at @hop, counted from 0; none past the last. */
struct addr stage_hop(const struct addr *peer, uint16_t port, unsigned int hop);
/* Ends every running trace, as if the fabric had answered it. */
void stage_trace(struct agent *agent);

/* stage_network.c */
void network_reset(void);
/* Connects to the agent's exchange, as host 2. */
int network_call(void);
/* The other end of the oldest connection that the agent has made and the caller has not taken. */
int network_answer(void);
/* Takes the oldest end-to-end @probe that the agent has sent, or else the oldest of a trace. */
bool network_take(struct sent *sent, bool probe);
/* The other end of the first NIC's socket for ICMP errors, or for probe replies. */
int network_inlet(int family, bool icmp);
void network_deliver(int far, const struct addr *from, const void *data, size_t len);

#endif
