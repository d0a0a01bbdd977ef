# SPDX-License-Identifier: GPL-2.0-only
"""The plots of scripts/report. Each is a PNG image."""
import io
import re
from dataclasses import dataclass
from typing import Any, Optional

import matplotlib
import matplotlib.figure

Row = dict[str, Any]

GREY, GREEN, RED, INK = "#9aa0a6", "#009e73", "#d55e00", "#202124"
# Colours that stay apart for most kinds of colour blindness.
CURVES = ["#7f7f7f", "#000000", "#e69f00", "#a63603", "#56b4e9", "#08519c", GREEN]
MARKERS = "oxs+^1D"
WIDTH = 8.0
DPI = 110
BAR_INCHES = 0.26
PANEL_INCHES = 0.62
MAX_BARS = 200
MAX_LABEL = 56
# A row that stays under this, and is no count or time, is a share of some ideal.
MAX_SHARE = 2.05

matplotlib.rcParams.update({"text.parse_math": False, "font.size": 9, "axes.titlesize": 9.5,
                            "axes.spines.top": False, "axes.spines.right": False,
                            "axes.axisbelow": True})


@dataclass
class Bar:
    label: str
    values: list[float]
    least: Optional[float] = None  # the targets
    most: Optional[float] = None

    @property
    def mean(self) -> float:
        return sum(self.values) / len(self.values)

    @property
    def targets(self) -> list[float]:
        return [target for target in (self.least, self.most) if target is not None]

    @property
    def colour(self) -> str:
        if not self.targets:
            return GREY
        low = self.least is not None and min(self.values) < self.least
        return RED if low or self.most is not None and max(self.values) > self.most else GREEN


Panels = dict[str, list[Bar]]


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def png(figure: Any) -> bytes:
    out = io.BytesIO()
    figure.savefig(out, format="png", dpi=DPI, metadata={"Software": None})
    return out.getvalue()


def draw_bars(axes: Any, title: str, bars: list[Bar]) -> None:
    """A bar is the mean, a dot one run, and a stroke a target."""
    right = max(0, *(max(bar.values + bar.targets) for bar in bars)) * 1.12 or 1
    for y, bar in enumerate(bars):
        end = max(0, *bar.values)
        # The figure steps over a target that is in its way.
        end = max([end, *(target for target in bar.targets if target < end + right / 10)])
        axes.barh(y, bar.mean, height=0.7, color=bar.colour)
        if len(bar.values) > 1:
            axes.plot(bar.values, [y] * len(bar.values), ".", color=INK, markersize=3)
        axes.vlines(bar.targets, y - 0.45, y + 0.45, color=INK, linewidth=1.2, clip_on=False)
        axes.annotate(number(bar.mean), (end, y), xytext=(5, 0), va="center",
                      textcoords="offset points")
    axes.set_yticks(range(len(bars)), [bar.label[:MAX_LABEL] for bar in bars])
    axes.set(ylim=(len(bars) - 0.5, -0.5),
             xlim=(min(0, *(min(bar.values) for bar in bars)), right))
    axes.set_title(title[:2 * MAX_LABEL], loc="left")
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", alpha=0.25)


def bar_panels(panels: Panels) -> bytes:
    sizes = [len(bars) for bars in panels.values()]
    if sum(sizes) > MAX_BARS:
        raise ValueError(f"a plot would have {sum(sizes)} bars; the limit is {MAX_BARS}")
    figure = matplotlib.figure.Figure(
        figsize=(WIDTH, BAR_INCHES * sum(sizes) + PANEL_INCHES * len(sizes)), layout="constrained")
    column = figure.subplots(len(sizes), squeeze=False, height_ratios=sizes)[:, 0]
    for axes, (title, bars) in zip(column, panels.items()):
        draw_bars(axes, title, bars)
    return png(figure)


def quantity(row: Row) -> tuple[str, str]:
    """Splits a row's name into what is measured, and for whom. Only like rows share an axis."""
    name = str(row["row"])
    subject, _, measure = name.rpartition(": ")
    if not subject and re.search(r", (MiB|% .*)$", name):
        subject, _, measure = name.rpartition(", ")
    if subject:
        return measure, subject
    counted = re.search("second|packets|moved|probes|replies|%", name)
    return ("ratio" if max(row["values"]) <= MAX_SHARE and not counted else name), name


def case_plot(rows: list[Row]) -> bytes:
    panels: Panels = {}
    for row in rows:
        title, label = quantity(row)
        panels.setdefault(title, []).append(
            Bar("" if label == title else label, row["values"], row["target_min"],
                row["target_max"]))
    return bar_panels(panels)


def slowdown_plot(points: list[Row]) -> bytes:
    patterns = list(dict.fromkeys(point["pattern"] for point in points))
    figure = matplotlib.figure.Figure(figsize=(WIDTH, 3.6), layout="constrained")
    line = figure.subplots(1, len(patterns), sharey=True, squeeze=False)[0]
    for axes, pattern in zip(line, patterns):
        for i, scheme in enumerate(dict.fromkeys(point["scheme"] for point in points)):
            curve = [p for p in points if (p["pattern"], p["scheme"]) == (pattern, scheme)]
            axes.plot([p["spines"] for p in curve], [p["slowdown"] for p in curve], label=scheme,
                      color=CURVES[i % len(CURVES)], marker=MARKERS[i % len(MARKERS)],
                      markersize=4, linewidth=1)
        axes.set(title=pattern, xlabel="spines")
        axes.invert_xaxis()
        axes.grid(alpha=0.25)
    line[0].set_ylabel("modelled slowdown")
    line[-1].legend(ncols=2)
    return png(figure)


def auto_rows(results: list[Row]) -> list[Row]:
    """The shares of a ring that no file describes. Its runs may be spread over several results."""
    rows: dict[str, Row] = {}
    for row in (row for result in results if result.get("benchmark") == "auto"
                for row in result["rows"] if row["case"] == "ring"):
        if re.fullmatch(r"ECMP, \d+ QP|rocemp, .*iteration.*", row["row"]):
            rows.setdefault(row["row"], row | {"values": []})["values"] += row["values"]
    return sorted(rows.values(), key=lambda row: not row["row"].startswith("ECMP"))


def ring_rows(results: list[Row]) -> list[Row]:
    """The rows of the last result that has the headline's case, unless there are auto's."""
    found = [[row for row in result["rows"] if row["case"] == "full"]
             for result in results if result.get("benchmark") == "ring"]
    return auto_rows(results) or next((rows for rows in reversed(found) if rows), [])


def headline(rows: list[Row]) -> bytes:
    figure = matplotlib.figure.Figure(figsize=(WIDTH, 2.9), layout="constrained")
    axes = figure.subplots()
    for y, row in enumerate(rows):
        bar = Bar(row["row"], row["values"], row["target_min"])
        last = max(len(bar.values) - 1, 1)
        axes.barh(y, bar.mean, height=0.68, color=GREY if bar.least is None else GREEN)
        axes.plot(bar.values, [y - 0.24 + 0.48 * i / last for i in range(len(bar.values))], ".",
                  color=INK, markersize=4)
        axes.text(0.012, y, f"mean {bar.mean:.2f}, worst {min(bar.values):.2f}", va="center",
                  color=INK if bar.least is None else "white", weight="bold")
    axes.set_yticks(range(len(rows)), [re.sub(r"\b(?!1 )(\d+) QP$", r"\1 QPs", row["row"])
                                       for row in rows], fontsize=10)
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5),
             xlabel="The slowest flow's share of line rate. A dot is one ring.")
    axes.set_title(f"{min(len(row['values']) for row in rows)} shuffled rings on 16 hosts, "
                   "4 leaves and 4 spines (Soft-RoCE; no PFC or DCQCN)", loc="left")
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", alpha=0.25)
    return png(figure)
