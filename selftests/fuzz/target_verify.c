// SPDX-License-Identifier: GPL-2.0-only
/*
 * The lines that the hosts of "rocemp verify" exchange. The input is given to a host that serves,
 * as its leader's requests, and then to a leader, as replies. No QP is made, and nothing is traced.
 */
#include <assert.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/client.h"
#include "cli/verify_host.h"
#include "linux/trace_uplink.h"
#include "selftests/fuzz/fuzz_harness.h"

#define MAX_INPUT 8192

WRAP(client_call);
WRAP(trace_uplink);
WRAP(transfer_add);
WRAP(transfer_connect);
WRAP(transfer_run);

json_t *__wrap_client_call(struct cli *cli, const char *command, json_t *args)
{
	json_decref(args);
	return NULL;
}

int __wrap_trace_uplink(struct uplink *uplink, const struct nic *nic, const struct addr *peer,
			struct error *err)
{
	assert(addr_is_routable(peer));
	*uplink = (struct uplink){ 50000, *peer };
	return 0;
}

int __wrap_transfer_add(struct transfer *transfer, struct transfer_end *end, struct error *err)
{
	*end = (struct transfer_end){ .addr.bytes[15] = 1, .qpn = 17 };
	return 0;
}

int __wrap_transfer_connect(struct transfer *transfer, uint32_t qpn, const struct transfer_end *to,
			    uint32_t label, uint8_t traffic_class, struct error *err)
{
	assert(label < 1 << 20);
	return 0;
}

int __wrap_transfer_run(struct transfer *transfer, uint64_t usec, double *mbit, struct error *err)
{
	assert(usec <= VERIFY_MAX_MS * USEC_PER_MSEC);
	*mbit = 1;
	return 0;
}

/* Gives a connection on which the input has arrived, and its other end in @far. */
static FILE *connection_with(const uint8_t *data, size_t size, int *far)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) ||
	    write(ends[1], data, size) != (ssize_t)size || shutdown(ends[1], SHUT_WR))
		abort();
	*far = ends[1];
	return fdopen(ends[0], "r");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct verify_host self = { .cli = &(struct cli){} }, other = {};
	struct error err = {};
	FILE *connection;
	json_t *result;
	int far;

	size = MIN(size, MAX_INPUT);
	connection = connection_with(data, size, &far);
	assert(!verify_host_obey(&self, connection, &self.addr, &err) || *err.text);
	fclose(connection);
	close(far);

	other.connection = connection_with(data, size, &far);
	while ((result = verify_host_reply(&other, &err)))
		json_decref(result);
	fclose(other.connection);
	close(far);
	return 0;
}
