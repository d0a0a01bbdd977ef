// SPDX-License-Identifier: GPL-2.0-only
#include "cli/dot.h"
#include "plan_case.h"

/* Every route is a walk over cables from its source to its destination. */
static void test_routes_follow_cables(void **state)
{
	struct plan_case c;

	case_init(&c, "xgft(4;2,3,2,2;2,3,1,2;2,1,3,1)", 0);
	for (int i = 0; i < 2000; i++) {
		const struct flow *flow = case_add_any(&c);
		unsigned int height = topo_route_height(&c.topo, flow->src, flow->dst), level = 0;
		struct route route = route_nth(&c.topo, height, rng_next(&c.rng));
		uint32_t links[ROUTE_MAX_LINKS], node = flow->src;
		unsigned int n = topo_route_links(&c.topo, flow->src, flow->dst, &route, links);

		for (unsigned int hop = 0; hop < n; hop++) {
			struct cable cable = topo_cable(&c.topo, links[hop] / 2);
			bool down = links[hop] % 2;

			assert_int_equal(level, cable.level + down);
			assert_int_equal(node, down ? cable.upper : cable.lower);
			assert_int_equal(cable.lane,
					 (down ? route.down_lane : route.up_lane)[cable.level]);
			level = cable.level + !down;
			node = down ? cable.lower : cable.upper;
		}
		assert_true(!level && node == flow->dst);
	}
	case_free(&c);
}

/* Under the sanitizers: a damaged SPEC is read, or refused with its column. */
static void test_damaged_specs(void **state)
{
	static const char good[] =
		"xgft(3;2,3,2;1,2,2;1,2,1)+missing(s1.0-s2.1:1,h3)+speed(0.5;s3.1,s2.0-s3.0)";
	static const char letters[] = "0123456789(),;:.+-sh \xff";
	unsigned int refused = 0;
	uint64_t rng = 0;

	for (int i = 0; i < 5000; i++) {
		char *spec = strndup(good, i % 4 ? sizeof(good) : rng_below(&rng, sizeof(good)));
		struct error err;
		struct topo topo;

		for (int n = 0; n <= i % 2 && *spec; n++)
			spec[rng_below(&rng, strlen(spec))] =
				letters[rng_below(&rng, sizeof(letters) - 1)];
		if (topo_parse(&topo, spec, &err)) {
			assert_non_null(strstr(err.text, "column"));
			refused++;
		}
		topo_free(&topo);
		free(spec);
	}
	assert_in_range(refused, 4000, 4990);
}

static const char *label_awkwardly(const void *context, unsigned int level, uint32_t node)
{
	return level ? NULL : context;
}

static void test_dot_labels_stay_text(void **state)
{
	struct plan_case c;
	char *text;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	case_init(&c, "k-ary(1,1)", 0);
	dot_write(out, &(struct dot){ &c.topo, label_awkwardly, "\"];\\N&lt;\n\a\\", NULL });
	fclose(out);
	assert_non_null(strstr(text, "\"h0\" [label=\"\\\"];\\\\N&amp;lt;\\n?\\\\\"];\n"));
	free(text);
	case_free(&c);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_routes_follow_cables),
		cmocka_unit_test(test_damaged_specs),
		cmocka_unit_test(test_dot_labels_stay_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
