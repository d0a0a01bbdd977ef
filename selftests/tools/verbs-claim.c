// SPDX-License-Identifier: GPL-2.0-only
/* Asks an agent for a port for a QP that is not its own, and prints the answer. */
#include <err.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "preload/protocol.h"

int main(int argc, char **argv)
{
	struct verbs_report report = { .version = VERBS_VERSION, .phase = VERBS_ASKING };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	struct verbs_order order;
	struct sockaddr_un sa;
	struct addr local;

	if (argc != 5 || !addr_parse(&local, argv[2]) || !addr_parse(&report.peer, argv[3]) ||
	    !verbs_address(&sa, argv[1], strlen(argv[1]), &local))
		errx(2, "usage: rocemp-verbs-claim RUN_DIR LOCAL PEER QPN");
	report.qpn = strtoul(argv[4], NULL, 10);
	if (connect(fd, (struct sockaddr *)&sa, sizeof(sa)) ||
	    send(fd, &report, sizeof(report), 0) < 0 ||
	    recv(fd, &order, sizeof(order), 0) != sizeof(order))
		err(1, "no answer from %s", sa.sun_path);
	printf("%u\n", order.port);
	return 0;
}
