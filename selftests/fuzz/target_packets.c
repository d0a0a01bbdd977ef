// SPDX-License-Identifier: GPL-2.0-only
/*
 * An agent has a job, over IPv6 if the first line is "ipv6". Each line takes a packet that it has
 * sent, and makes the true answer. A MASK damages the answer's source address, then its bytes.
 *
 *	icmp MASK	a switch or the peer answers a trace
 *	overhear MASK	the trace's packet reaches a bond
 *	reply MASK	the peer answers a probe
 *	stamp MASK	the kernel tells when a probe left
 *	honest		several traces and probes get their true answers
 *	trace		the running traces end
 *	wait		a second passes
 */
#include <endian.h>
#include <linux/if_ether.h>

#include "base/datagram.h"
#include "engine/health/probe_log.h"
#include "formats/trace_packet.h"
#include "selftests/fuzz/fuzz_harness.h"

#define MAX_EVENTS 64
#define MAX_WAITS 4
#define HONEST_ANSWERS 8
#define STEP (20 * USEC_PER_MSEC)
#define JOB(hosts)                                               \
	"{\"command\": \"job-add\", \"job\": {\"name\": \"j\", " \
	"\"pattern\": \"ring\", \"hosts\": [" hosts "]}}"

static bool await_packet(struct sent *sent, bool probe)
{
	for (int i = 0; i < MAX_WAITS; i++) {
		if (network_take(sent, probe))
			return true;
		harness_wait(STEP);
	}
	return false;
}

/* Gives a copy of the bytes with nothing behind it, so that ASan sees a read past their end. */
static uint8_t *answer_damage(struct answer *answer, struct text mask)
{
	size_t len = text_damage(mask, answer, sizeof(answer->from) + answer->len,
				 sizeof(answer->from) + sizeof(answer->bytes));

	answer->len = MAX(len, sizeof(answer->from)) - sizeof(answer->from);
	return memcpy(xcalloc(answer->len, 1), answer->bytes, answer->len);
}

static void play_icmp(struct sent *sent, struct text mask)
{
	struct answer answer = network_icmp(*sent);
	uint8_t *bytes = answer_damage(&answer, mask);

	network_deliver_icmp(sent, &answer.from, bytes, answer.len);
	free(bytes);
}

static void play_overhear(struct sent *sent, struct text mask)
{
	struct answer answer = { sent->to, .len = sent->len };
	uint8_t reply[TRACE_REPLY_MAX], *bytes;
	struct addr sender;

	memcpy(answer.bytes, sent->bytes, sent->len);
	bytes = answer_damage(&answer, mask);
	trace_packet_answer(reply, &sender, &answer.from, (struct trace_arrival){ 1, 3 }, bytes,
			    answer.len);
	free(bytes);
}

static void play_reply(struct sent *sent, struct text mask)
{
	struct answer answer = { sent->to, .len = sizeof(struct probe_message) };
	int family = addr_family(&sent->to);
	struct probe_message msg;
	struct probe_reply reply;
	uint8_t *bytes;

	memcpy(&msg, sent->bytes + datagram_headers(family), sizeof(msg));
	if (msg.type != PROBE_SMALL)
		return;
	msg.type = PROBE_REPLY;
	msg.seen = UINT32_MAX;
	msg.first = htonl(ntohl(msg.seq) - PROBE_LOG_SIZE);
	msg.arrived_ns = htobe64(loop_now() * NSEC_PER_USEC);
	memcpy(answer.bytes, &msg, sizeof(msg));
	bytes = answer_damage(&answer, mask);
	probe_reply_parse(&reply, bytes, answer.len, 0);
	network_deliver(network_inlet(family), &answer.from, bytes, answer.len);
	free(bytes);
}

static void play_stamp(struct sent *sent, struct text mask)
{
	struct answer answer = { sent->to, .len = ETH_HLEN + sent->len };

	memcpy(answer.bytes + ETH_HLEN, sent->bytes, sent->len);
	free(answer_damage(&answer, mask));
	network_deliver(sent->far, &answer.from, answer.bytes, answer.len);
}

static void play_honest(void)
{
	struct text whole = { "", 0 };
	struct sent sent;

	for (int i = 0; i < HONEST_ANSWERS; i++) {
		if (network_take(&sent, false))
			play_icmp(&sent, whole);
		else if (network_take(&sent, true))
			play_reply(&sent, whole);
		harness_wait(STEP);
	}
}

static void play_event(struct text verb, struct text mask)
{
	struct sent sent;

	if (text_is(verb, "icmp") && await_packet(&sent, false))
		play_icmp(&sent, mask);
	else if (text_is(verb, "overhear") && await_packet(&sent, false))
		play_overhear(&sent, mask);
	else if (text_is(verb, "reply") && await_packet(&sent, true))
		play_reply(&sent, mask);
	else if (text_is(verb, "stamp") && await_packet(&sent, true))
		play_stamp(&sent, mask);
	else if (text_is(verb, "honest"))
		play_honest();
	else if (text_is(verb, "trace"))
		harness_trace();
	else if (!text_is(verb, "wait"))
		return;
	harness_wait(text_is(verb, "wait") ? USEC_PER_SEC : STEP);
}

static void play(struct text script)
{
	struct text rest = script;

	harness_command(text_is(text_cut(&rest, '\n'), "ipv6") ? JOB("\"fd00::2\", \"fd00::202\"") :
								 JOB("\"10.0.0.2\", \"10.0.2.2\""));
	for (int i = 0; script.len && i < MAX_EVENTS; i++) {
		struct text line = text_cut(&script, '\n'), verb = text_cut(&line, ' ');

		play_event(verb, line);
	}
	harness_report();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	harness_run((struct engine_config){ .nr_devs = 1 }, play,
		    (struct text){ (const char *)data, size });
	return 0;
}
