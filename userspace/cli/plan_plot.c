// SPDX-License-Identifier: GPL-2.0-only
/* Two bar charts that share their rows. All their text is our own, so none needs escaping. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cli/plan_compare.h"

/* In pixels. */
#define PLOT_LEFT 90
#define PLOT_TOP 40
#define PLOT_ROW 26
#define PLOT_BAR 250
#define PLOT_PANEL 330
#define PLOT_FOOT 40

struct panel {
	const char *title, *mean_key, *worst_key, *limit_name;
	double limit;
	int x;
};

static double row_number(json_t *row, const char *key)
{
	return json_number_value(json_object_get(row, key));
}

static void bar_draw(FILE *out, int x, size_t row, double width, const char *colour)
{
	fprintf(out, "<rect x='%d' y='%zu' width='%.1f' height='%d' fill='%s'/>\n", x,
		PLOT_TOP + row * PLOT_ROW, width, PLOT_ROW - 6, colour);
}

static void text_draw(FILE *out, double x, size_t y, const char *anchor, const char *text)
{
	fprintf(out, "<text x='%.1f' y='%zu' text-anchor='%s'>%s</text>\n", x, y, anchor, text);
}

static size_t row_baseline(size_t row)
{
	return PLOT_TOP + row * PLOT_ROW + 15;
}

static void panel_draw(FILE *out, json_t *rows, const struct panel *panel)
{
	double scale = PLOT_BAR, limit_x;
	char text[64];
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row)
		scale = fmin(scale, PLOT_BAR / fmax(row_number(row, panel->worst_key), 1));
	text_draw(out, panel->x, PLOT_TOP - 16, "start", panel->title);
	json_array_foreach(rows, i, row) {
		double mean = row_number(row, panel->mean_key);
		double worst = row_number(row, panel->worst_key);

		bar_draw(out, panel->x, i, worst * scale, "#c6dbef");
		bar_draw(out, panel->x, i, mean * scale, "#4292c6");
		if (worst > mean * 1.001)
			snprintf(text, sizeof(text), "%.3g (%.3g)", mean, worst);
		else
			snprintf(text, sizeof(text), "%.4g", mean);
		text_draw(out, panel->x + worst * scale + 5, row_baseline(i), "start", text);
	}
	limit_x = panel->x + panel->limit * scale;
	fprintf(out, "<path d='M%.1f %dV%zu' stroke='#cb181d' stroke-dasharray='4'/>\n", limit_x,
		PLOT_TOP - 4, PLOT_TOP + i * PLOT_ROW);
	text_draw(out, limit_x, row_baseline(i), "middle", panel->limit_name);
}

int plan_plot(json_t *rows, const char *path, struct error *err)
{
	const struct panel panels[] = {
		{ "Load on the busiest link: mean (worst)", "max_link_load", "worst_link_load",
		  "lower bound", row_number(json_array_get(rows, 0), "lower_bound"), PLOT_LEFT },
		{ "Slowdown: mean (worst)", "slowdown", "worst_slowdown", "line rate", 1,
		  PLOT_LEFT + PLOT_PANEL },
	};
	const char *extension = strrchr(basename(path), '.');
	json_t *row;
	FILE *out;
	size_t i;

	if (extension && strcasecmp(extension, ".svg") != 0)
		return error_set(err, "%s: the plot is SVG; end the name with .svg", path);
	out = fopen(path, "we");
	if (!out)
		return error_set(err, "cannot write %s: %s", path, strerror(errno));
	fprintf(out,
		"<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%zu' "
		"font-family='sans-serif' font-size='12'>\n"
		"<rect width='100%%' height='100%%' fill='white'/>\n",
		PLOT_LEFT + 2 * PLOT_PANEL + 10,
		PLOT_TOP + json_array_size(rows) * PLOT_ROW + PLOT_FOOT);
	json_array_foreach(rows, i, row)
		text_draw(out, PLOT_LEFT - 8, row_baseline(i), "end",
			  json_string_value(json_object_get(row, "scheme")));
	for (i = 0; i < ARRAY_SIZE(panels); i++)
		panel_draw(out, rows, &panels[i]);
	fputs("</svg>\n", out);
	if (ferror(out) | fclose(out))
		return error_set(err, "cannot write %s: %s", path, strerror(errno));
	return 0;
}
