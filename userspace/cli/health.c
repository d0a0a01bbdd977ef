// SPDX-License-Identifier: GPL-2.0-only
#include "cli/health.h"

#include "cli/client.h"
#include "cli/commands.h"
#include "base/text.h"

#define NOT_WORKING 2

void health_print(const json_t *health, size_t max_causes)
{
	const json_t *causes = json_object_get(health, "causes");
	size_t n = json_array_size(causes);

	fputs(field_text(health, "state"), stdout);
	if (n)
		printf(": %zu cause%s", n, n > 1 ? "s" : "");
	putchar('\n');
	for (size_t i = 0; i < n && i < max_causes; i++) {
		fputs("  ", stdout);
		output_value(json_array_get(causes, i));
		putchar('\n');
	}
	if (n > max_causes)
		printf("  and %zu more; see 'rocemp health'\n", n - max_causes);
}

static int health_run(struct cli *cli, int argc, char **argv)
{
	static const struct option no_options[] = { {} };
	json_t *health;
	int code;

	if (cli_option(cli, argc, argv, no_options) != -1 || cli_no_more(cli, argc, argv, optind))
		return -1;
	health = client_call(cli, "health", json_object());
	if (!health)
		health = json_pack("{ss si s[o]}", "state", "not working", "code", NOT_WORKING,
				   "causes", text_json(cli->err.text));
	if (cli->json)
		output(cli, health, NULL);
	else
		health_print(health, SIZE_MAX);
	code = (int)field_number(health, "code");
	json_decref(health);
	return code;
}

const struct command health_command = {
	.name = "health",
	.summary = "say in one line whether all is well, and if not, why",
	.help = "Usage: rocemp health\n\n"
		"Exits 0 if all is well, 1 if traffic is steered but something is amiss, and 2 if\n"
		"rocemp is not working, as with no agent or after 'rocemp off'.\n",
	.run = health_run,
};
