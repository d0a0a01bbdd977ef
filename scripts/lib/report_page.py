# SPDX-License-Identifier: GPL-2.0-only
"""The HTML of scripts/report. All text from the results goes through text()."""
import base64
import html
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator

from report_plots import (GREEN, RED, Bar, Row, bar_panels, case_plot, headline, number, ring_rows,
                          slowdown_plot)

HEAD = f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>rocemp benchmarks</title>
<meta name="viewport" content="width=device-width"><style>
body {{ font: 15px/1.45 sans-serif; max-width: 900px; margin: 2em auto; padding: 0 1em;
       color: #202124; background: white }}
h2 {{ border-bottom: 1px solid #ccc; margin-top: 2em }}
img {{ max-width: 100%; display: block }}
table {{ border-collapse: collapse; font-size: 13px; margin: 1em 0 }}
th, td {{ padding: 2px 10px; text-align: left; border-bottom: 1px solid #e4e4e4 }}
.met {{ color: {GREEN} }} .missed {{ color: {RED}; font-weight: bold }}
</style></head><body><h1>rocemp benchmarks</h1>
<p>Nothing here ran on RDMA hardware. Traffic figures come from Soft-RoCE in QEMU, which has no PFC
or DCQCN. In the plots a bar is a mean, a dot one run, and a stroke a target. Green meets its
target, orange misses it, and grey has none.</p>
"""


@dataclass
class Result:
    file: str
    data: Row

    @property
    def name(self) -> str:
        return str(self.data["benchmark"])

    @property
    def met(self) -> bool:
        return self.data["ok"] is True


class Markup(str):
    """HTML that is ours, and needs no escaping."""


def text(value: Any) -> str:
    if isinstance(value, Markup):
        return value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, (int, float)):
        return number(value)
    if isinstance(value, list):
        return ", ".join(map(text, value))
    if isinstance(value, dict):
        return ", ".join(f"{text(key)} {text(item)}" for key, item in value.items())
    return "" if value is None else html.escape(str(value))


def verdict(met: bool) -> Markup:
    return Markup('<span class="met">met</span>' if met else '<span class="missed">MISSED</span>')


def table(headings: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    lines = ["".join(f"<th>{text(heading)}</th>" for heading in headings)]
    lines += ["".join(f"<td>{text(cell)}</td>" for cell in row) for row in rows]
    return "<table>" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"


def records(rows: list[Row]) -> str:
    keys = list(dict.fromkeys(key for row in rows for key in row))
    return table(keys, ([row.get(key) for key in keys] for row in rows))


def folded(markup: str) -> str:
    return f"<details><summary>Figures</summary>{markup}</details>"


def image(data: bytes, description: str) -> str:
    return (f'<img alt="{text(description)}" '
            f'src="data:image/png;base64,{base64.b64encode(data).decode()}">')


def cases(data: Row) -> Iterator[str]:
    for case in dict.fromkeys(row["case"] for row in data["rows"]):
        rows = [row for row in data["rows"] if row["case"] == case]
        yield f"<h3>{text(case)}</h3>"
        yield image(case_plot(rows), f"The rows of case {case}")
        yield folded(table(
            ["", "runs", "mean", "least", "most", "at least", "at most", "baseline", ""],
            ([row["row"], len(row["values"]), row["mean"], row["least"], row["most"],
              row["target_min"], row["target_max"], row.get("baseline_mean"),
              "" if row["ok"] else verdict(False)]
             for row in rows)))
    for case in data["broken"]:
        yield f'<p class="missed">Case {text(case)} broke off.</p>'


def packet(data: Row) -> Iterator[str]:
    rows, limit = data["rows"], data["target"]["ratio"]
    yield image(bar_panels({
        "nanoseconds a packet": [Bar(row["case"], [row["ns"]]) for row in rows],
        "over the floor": [Bar(row["case"], [row["ratio"]],
                               most=limit if row["case"].startswith("egress, IPv") else None)
                           for row in rows if row["ratio"] is not None],
    }), "The cost of a packet")
    yield folded(records(rows))


def plan(data: Row) -> Iterator[str]:
    yield image(bar_panels({
        key: [Bar(row["topology"], [row[key]], most=limit) for row in data["trees"]]
        for key, limit in data["target"].items()}), "The cost of planning")
    yield folded(records(data["trees"]))


def cluster(data: Row) -> Iterator[str]:
    titles = {"seconds": "seconds until all agree", "bytes_mean": "bytes an agent",
              "etcd_cpu": "etcd's CPU seconds"}
    yield image(bar_panels({
        title: [Bar(f"{row['agents']} agents: {row['step']}", [row[key]]) for row in data["steps"]]
        for key, title in titles.items()}), "The cost of agreeing on a plan")
    yield folded(records(data["steps"]))


def slowdown(data: Row) -> Iterator[str]:
    yield image(slowdown_plot(data["points"]), "The slowdown of each scheme")
    yield folded(records(data["points"]))


def plain(data: Row) -> Iterator[str]:
    """For a benchmark of another shape: all that it says, as tables."""
    lists = {key: value for key, value in data.items()
             if isinstance(value, list) and value and all(isinstance(v, dict) for v in value)}
    yield table(["field", "value"], (item for item in data.items() if item[0] not in lists))
    for key, rows in lists.items():
        yield f"<h3>{text(key)}</h3>{records(rows)}"


SECTIONS: dict[str, Callable[[Row], Iterator[str]]] = {
    "packet": packet, "plan": plan, "cluster": cluster, "slowdown": slowdown}


def section(index: int, result: Result) -> str:
    write = SECTIONS.get(result.name, cases if {"rows", "broken"} <= result.data.keys() else plain)
    try:
        body = "\n".join(write(result.data))
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"{result.file}: not a result of '{result.name}': {error!r}") from error
    return f'<h2 id="r{index}">{text(result.name)}: {verdict(result.met)}</h2>\n{body}'


def page(results: list[Result]) -> str:
    sections = [section(*item) for item in enumerate(results)]
    rings = ring_rows([result.data for result in results])
    summary = table(["benchmark", "file", "target", "figure", ""], (
        [Markup(f'<a href="#r{i}">{text(result.name)}</a>'), Path(result.file).name,
         verdict(result.met), result.data.get("figure"), result.data.get("what")]
        for i, result in enumerate(results)))
    top = [image(headline(rings), "ECMP beside rocemp")] if rings else []
    return "\n".join([HEAD, *top, summary, *sections, "</body></html>\n"])
