/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * All that the engine asks of the world: clock, chance, network, store and actuator. linux/
 * implements it on a real host, and sim/ in virtual time.
 *
 * No operation blocks, and none calls back before it has returned. Callbacks come one at a time,
 * and may call any operation. A handle that is closed or cancelled is never heard of again. A NIC
 * that is passed to an operation stays valid, and current, until its handles are closed. The
 * handles' types are the implementation's own.
 */
#ifndef ROCEMP_ENGINE_IO_H
#define ROCEMP_ENGINE_IO_H

#include <jansson.h>

#include "base/clock.h"
#include "base/datagram.h"
#include "bpf/reflect_abi.h"
#include "engine/actuator.h"
#include "formats/trace_packet.h"
#include "model/meter.h"

#define PROBE_BATCH 16

struct io {
	const struct io_ops *ops;
};

struct timer {
	struct io *io;
	void (*fire)(void *context);
	void *context;
	uint64_t due; /* on the clock of now(); 0 while it is not armed */
	void *handle; /* the implementation's own; NULL at first */
};

struct trace_config {
	const struct nic *nic;
	struct addr local;
	unsigned int exit_ifindex; /* probes leave through it; 0 for the NIC itself */
	void (*heard)(void *context, const struct trace_reply *reply, const struct addr *from);
	void *context;
};

/* Finds the distance to a peer whose ICMP errors do not get back. */
struct knock_config {
	const struct nic *nic;
	struct addr peer;
	uint16_t port; /* nothing should listen on it */
	void (*found)(void *context, const struct addr *peer, uint32_t nr_hops);
	void *context;
};

enum knock_state {
	KNOCK_ASKING,
	KNOCK_ANSWERED, /* the peer is there, and its distance is being sought */
	KNOCK_ENDED
};

struct probe_stamp {
	struct addr peer;
	uint32_t seq;
	uint64_t left_ns;
};

struct probe_heard {
	struct addr peer;
	uint64_t heard_ns;
	size_t len; /* may be more than @data holds */
	uint8_t data[sizeof(struct probe_message)];
};

/* Senders that get answers. The longest match gives the PROBE_F_ flags that are for them alone. */
struct allowance {
	struct reflect_prefix prefix;
	uint32_t flags;
};

struct reflector_state {
	const char *hook;
	const char *fallback; /* why it runs at tc and not at XDP, or NULL */
	uint64_t counters[REFLECT_NR_COUNTERS];
};

/* One request to another agent, and its reply. With a key, both are authenticated. */
struct call_config {
	const struct nic *nic;
	struct addr host;
	size_t max_reply;
	uint64_t timeout; /* in microseconds */
	/*
	 * Called once, after which the handle is gone. With @error 0, @result is borrowed, and is
	 * NULL if the agent answered with an error. Otherwise @error is:
	 *
	 *   ECONNREFUSED  no agent listens          EKEYREJECTED  the reply lacks our key
	 *   ECONNRESET    it does not know us       EBADMSG       it is malformed or too long
	 *   ETIMEDOUT     no connection was made    EPROTO        it speaks another version
	 *   ENODATA       no reply came in time     or another errno of the network's
	 */
	void (*ended)(void *context, json_t *result, int error);
	void *context;
};

struct listen_config {
	const struct nic *nic;
	size_t max_request;
	/* Whether to serve root on that host. With a key, whoever proves it is served as well. */
	bool (*knows)(void *context, const struct addr *caller);
	/* Borrows @request. Gives the result, or NULL with @err set. */
	json_t *(*answer)(void *context, const struct addr *caller, json_t *request,
			  struct error *err);
	void *context;
};

struct psn_query {
	uint32_t qpn;
	struct qp_name name;
	enum meter_answer answer; /* this and the PSNs are the result */
	struct psns psns;
};

/* Questions about QPs, which are answered in their order. */
struct psn_poll {
	VEC(struct psn_query) queries;
	uint64_t took_us, cpu_us; /* to answer them all */
	void (*done)(void *context);
	void *context;
};

struct etcd_config {
	const char *endpoints; /* URLs, with commas between */
	const char *cacert, *cert, *key; /* PEM files, or NULL */
};

struct etcd_state {
	const char *endpoint;
	uint64_t bytes_sent, bytes_received; /* HTTP headers and bodies */
	uint64_t failures;
};

/*
 * One failure ends every call and stream, none of which is heard of again, and moves on to the next
 * endpoint. The owner then starts afresh, which is the only way of catching up that there is.
 */
typedef void etcd_failed_t(void *context, const char *why);
/* @reply is borrowed. */
typedef void etcd_heard_t(void *context, json_t *reply);

/* @name is borrowed. It is empty if the address has none, and NULL if the look-up failed. */
typedef void dns_heard_t(void *context, const char *name);

/* The two may be one directory, so no name may be used in both. */
enum store_dir {
	STORE_RUN, /* what is in force; a reboot empties it */
	STORE_STATE /* what has been learned; it may outlive a reboot, and may be deleted */
};

/* Borrows @value. @written_at is in microseconds since 1970. An error is logged with the name. */
typedef int store_take_t(void *context, json_t *value, int64_t written_at, struct error *err);

struct io_ops {
	/* Clock. Microseconds that never go back, from any origin but 0; and since 1970. */
	uint64_t (*now)(struct io *io);
	uint64_t (*wall_clock)(struct io *io);
	uint64_t (*cpu_ns)(struct io *io); /* that the engine's own thread has used */
	/* @timer->due has changed. When it comes, set it to 0 and then call @timer->fire. */
	void (*timer_set)(struct io *io, struct timer *timer);
	void (*timer_free)(struct io *io, struct timer *timer);
	/*
	 * Runs @work beside the engine, which goes on meanwhile, and then calls @done as it would a
	 * timer. @work touches nothing but @context. Tasks run one at a time, in order.
	 */
	void (*task_start)(struct io *io, void (*work)(void *context), void (*done)(void *context),
			   void *context);
	/* Waits until every task has been @done, and is called only as the engine ends. */
	void (*tasks_drain)(struct io *io);

	/* Chance. */
	uint64_t (*random)(struct io *io);

	/* The operator. publish() takes its event, which is for those who run "monitor". */
	void (*log)(struct io *io, const char *line);
	bool (*is_monitored)(struct io *io);
	void (*publish)(struct io *io, json_t *event);

	/* Network: traces, and the ICMP errors that they draw. On a bond it answers others' too. */
	struct trace_socket *(*trace_open)(struct io *io, const struct trace_config *config,
					   struct error *err);
	void (*trace_close)(struct trace_socket *sock);
	/* Gives 0 or a negative errno. */
	int (*trace_send)(struct trace_socket *sock, const struct trace_packet *packet);
	/* The member, counted from 1, to which the bond gave the probe that was sent last; or 0. */
	uint8_t (*trace_member)(struct trace_socket *sock, const struct bond *bond);
	/* A knock has ended before it calls found(), and must be closed even then. */
	struct knock *(*knock_open)(struct io *io, const struct knock_config *config);
	enum knock_state (*knock_state)(const struct knock *knock);
	void (*knock_close)(struct knock *knock);

	/* Network: end-to-end probes. Their times are nanoseconds on the clock of now(). */
	struct probe_socket *(*probe_open)(struct io *io, const struct nic *nic,
					   const struct addr *local, struct error *err);
	void (*probe_close)(struct probe_socket *sock);
	/* @length counts from the IP header on. */
	bool (*probe_send)(struct probe_socket *sock, const struct datagram_header *header,
			   uint32_t seq, uint32_t ask, uint64_t pass, uint32_t length);
	/* These give how many they have read of what has left, and of what has come back. */
	int (*probe_stamps)(struct probe_socket *sock, struct probe_stamp out[PROBE_BATCH]);
	int (*probe_replies)(struct probe_socket *sock, struct probe_heard out[PROBE_BATCH]);

	/* Network: the answers to others' probes. A new reflector allows nobody. */
	struct reflector *(*reflector_open)(struct io *io, const struct nic *nic,
					    struct error *err);
	void (*reflector_close)(struct reflector *reflector);
	/* Replaces all allowances. It may sort @list. Gives how many did not fit. */
	size_t (*reflector_allow)(struct reflector *reflector, struct allowance *list, size_t n);
	/* Sets the flags that every reply carries. */
	void (*reflector_offer)(struct reflector *reflector, uint8_t flags);
	/* Called often. It asks senders for about one probe each @interval_ns in all. */
	void (*reflector_pace)(struct reflector *reflector, uint64_t interval_ns, uint64_t now_ns);
	void (*reflector_state)(const struct reflector *reflector, struct reflector_state *state);

	/*
	 * Network: other agents. call_open() takes @request. It gives NULL and sets @error, to
	 * EAGAIN while too many calls to that host are open, or to EACCES if it lacks the
	 * privilege.
	 */
	struct call *(*call_open)(struct io *io, const struct call_config *config, json_t *request,
				  int *error);
	void (*call_cancel)(struct call *call);
	struct listener *(*listen_open)(struct io *io, const struct listen_config *config,
					struct error *err);
	void (*listen_close)(struct listener *listener);

	/* Network: reverse DNS, one question at a time. These give NULL and false if they cannot.
	 */
	struct dns *(*dns_open)(struct io *io, dns_heard_t *heard, void *context);
	bool (*dns_ask)(struct dns *dns, const struct addr *addr);
	void (*dns_close)(struct dns *dns);

	/* Network: etcd's v3 JSON gateway. @timeout is for each call, in microseconds. */
	struct etcd *(*etcd_open)(struct io *io, const struct etcd_config *config, uint64_t timeout,
				  etcd_failed_t *failed, void *context, struct error *err);
	void (*etcd_close)(struct etcd *etcd);
	/* Both take @request. @heard may be NULL. A stream is heard for each message. */
	void (*etcd_call)(struct etcd *etcd, const char *path, json_t *request, etcd_heard_t *heard,
			  void *context);
	void (*etcd_stream)(struct etcd *etcd, const char *path, json_t *request,
			    etcd_heard_t *heard, void *context);
	/* Ends, unheard, all that was started with @context. */
	void (*etcd_cancel)(struct etcd *etcd, const void *context);
	/* Declares a failure that only the caller can see. It calls failed() before it returns. */
	void (*etcd_fail)(struct etcd *etcd, const char *why);
	void (*etcd_state)(const struct etcd *etcd, struct etcd_state *state);

	/* Store: JSON files. store_write() takes @value, and is all or nothing. */
	int (*store_write)(struct io *io, enum store_dir dir, const char *name, json_t *value,
			   struct error *err);
	/* It is no error if there is none. */
	int (*store_remove)(struct io *io, enum store_dir dir, const char *name, struct error *err);
	/*
	 * Calls @take, before it returns, for each file whose name matches the shell's @pattern.
	 * One that cannot be read is logged and skipped.
	 */
	int (*store_load)(struct io *io, enum store_dir dir, const char *pattern,
			  store_take_t *take, void *context, struct error *err);

	/* Actuator. @name may be "auto". Choosing one changes nothing. */
	const struct actuator_ops *(*actuator_choose)(struct io *io, const struct nic *nic,
						      const char *name, struct error *err);
	/* Opens it as the NIC's only one. It sets the run_dir and loop of @config by itself. */
	struct actuator *(*actuator_open)(struct io *io, const struct actuator_ops *ops,
					  const struct actuator_config *config, struct error *err);
	/* Fails if "auto" has had to choose @ops for want of something better. */
	int (*actuator_check)(struct io *io, const struct nic *nic, const struct actuator_ops *ops,
			      struct error *why);
	/* Whether the operator has switched the NIC off, which no configuration file undoes. */
	bool (*is_switched_off)(struct io *io, const struct nic *nic);
	/* QPs' PSNs. On hardware, each question waits for the firmware. */
	struct psn_reader *(*psn_open)(struct io *io, const struct nic *nic, struct error *err);
	void (*psn_close)(struct psn_reader *reader);
	/* One at a time. @poll is the reader's until it is done, or the reader is closed. */
	void (*psn_read)(struct psn_reader *reader, struct psn_poll *poll);
	/* Fails if another device of its subnet may take what the NIC receives or sends. */
	int (*nic_check_subnet)(struct io *io, const struct nic *nic, struct error *why);
};

static inline uint64_t io_now(struct io *io)
{
	return io->ops->now(io);
}

static inline uint64_t io_random(struct io *io)
{
	return io->ops->random(io);
}

void io_log(struct io *io, const char *fmt, ...) __attribute__((format(printf, 2, 3)));

/* It is not armed yet, and must not move in memory from now on. */
void timer_init(struct timer *timer, struct io *io, void (*fire)(void *context), void *context);
/* Fires once, after @usec. */
void timer_arm(struct timer *timer, uint64_t usec);
/* Likewise, unless it is due sooner. */
void timer_hasten(struct timer *timer, uint64_t usec);
/* It may be zeroed and never have been initialised. */
void timer_free(struct timer *timer);

struct allowance allowance_make(const struct addr *addr, uint32_t bits, uint32_t flags);
/* The length of a probe from its IP header on. A large one is as long as RoCE's longest packet. */
uint32_t probe_length(int family, unsigned int mtu, bool large);

#endif
