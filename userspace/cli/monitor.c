// SPDX-License-Identifier: GPL-2.0-only
#include <string.h>
#include <time.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "linux/sys/loop.h"

static json_int_t number_of(const json_t *event, const char *key)
{
	return json_integer_value(json_object_get(event, key));
}

static void event_print(const json_t *event)
{
	const json_t *avoided = json_array_get(json_object_get(event, "avoided"), 0);
	const char *link = field_text(avoided ?: event, "link");
	uint64_t usec = number_of(event, "time_us");
	time_t seconds = (time_t)(usec / USEC_PER_SEC);
	char clock[sizeof("00:00:00")];

	strftime(clock, sizeof(clock), "%T", localtime(&seconds));
	printf("%s.%03u %s", clock, (unsigned int)(usec % USEC_PER_SEC / USEC_PER_MSEC),
	       field_text(event, "dev"));
	if (*field_text(event, "peer"))
		printf(" %s", field_text(event, "peer"));
	if (json_object_get(event, "peer_qpn"))
		printf(" QP %lld %s %s %lld -> %lld", number_of(event, "peer_qpn"),
		       field_text(event, "carries"), field_text(event, "event"),
		       number_of(event, "from_port"), number_of(event, "to_port"));
	printf(": %s", field_text(event, "reason"));
	if (*link && json_object_get(event, "peer"))
		printf(" (the link to %s)", link);
	putchar('\n');
}

static int monitor_stream(struct cli *cli, FILE *in, const char *dev)
{
	json_t *event;

	while ((event = json_loadf(in, JSON_DISABLE_EOF_CHECK, NULL))) {
		bool wanted = !*dev || !strcmp(dev, field_text(event, "dev"));

		if (wanted && cli->json)
			output(cli, event, NULL);
		else if (wanted)
			event_print(event);
		json_decref(event);
		if (fflush(stdout))
			return 0;
	}
	return error_set(&cli->err, "the agent has ended, or its events were not read in time; "
				    "see 'rocemp status'");
}

static int monitor_run(struct cli *cli, int argc, char **argv)
{
	json_t *args = client_parse(cli, argc, argv, 0, 0);
	FILE *in = client_subscribe(cli, "monitor", json_incref(args));
	int ret = in ? monitor_stream(cli, in, field_text(args, "dev")) : -1;

	if (in)
		fclose(in);
	json_decref(args);
	return ret;
}

const struct command monitor_command = {
	.name = "monitor",
	.summary = "print each move of a QP and each change of a link, with its reason",
	.help = "Usage: rocemp monitor [--dev IFNAME]\n\n"
		"Prints a line whenever a link turns bad or good, a QP changes its path, a move is\n"
		"abandoned, or new QPs start or stop avoiding a path. -j prints an object a line.\n",
	.run = monitor_run,
};
