"""The report's plots, as SVG. They hold no text from a user or a model. Only this module imports matplotlib."""

import io
from collections.abc import Callable, Iterator
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from autodev.evals.reports.tables import VARIANT_NAMES, Report, has_agent_averages

_GREY = "#767f8c"  # for lines, on white and on black; page.css gives the text a colour with more contrast
_COLOURS = {"agent": "#3b7dd8", "zero_shot": "#e08a2e", "gold": "#3d9970", "empty": _GREY}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_STYLE: dict[Any, Any] = {
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), _GREY),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "legend.frameon": False,
}


def draw_plots(report: Report) -> Iterator[tuple[str, str]]:
    """Yield the caption and the SVG of each plot."""
    yield "Pass rates, with 95% intervals", _as_svg(_draw_pass_rates, report)
    if has_agent_averages(report):
        yield "Commands by kind", _as_svg(_draw_commands, report)
        yield "Cost against success", _as_svg(_draw_cost, report)


def _as_svg(draw: Callable[[Axes, Report], None], report: Report) -> str:
    """Return a plot as an <svg> element, without the XML declaration before it."""
    buffer = io.StringIO()
    with rc_context(_STYLE):
        figure = Figure((4.6, 3), layout="constrained")
        draw(figure.subplots(), report)
        figure.savefig(buffer, format="svg", transparent=True, metadata=_NO_METADATA)
    document = buffer.getvalue()
    return document[document.index("<svg") :]


def _draw_pass_rates(axes: Axes, report: Report) -> None:
    for variant, metrics in report["arms"].items():
        rate = metrics["pass_at"]["1"]["rate"]
        low, high = metrics["pass_at"]["1"]["interval"]
        error_bar = [[max(rate - low, 0)], [max(high - rate, 0)]]
        axes.barh(VARIANT_NAMES[variant], rate, 0.55, xerr=error_bar, color=_COLOURS[variant], ecolor=_GREY, capsize=4)
    published = {variant: rate for variant, rate in report["published"]["rates"].items() if variant in report["arms"]}
    if published:
        names = [VARIANT_NAMES[variant] for variant in published]
        axes.scatter(list(published.values()), names, marker="D", color="#a64ca6", label="Published", zorder=3)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    axes.set_xlim(0, 1.02)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _draw_commands(axes: Axes, report: Report) -> None:
    averages = report["arms"]["agent"]["per_task"]
    commands = averages["commands_by_kind"]
    axes.barh(list(commands), list(commands.values()), color=_COLOURS["agent"])
    axes.barh("malformed", averages["malformed"], color="#d0504a")
    axes.invert_yaxis()
    axes.set_xlabel("For each task")


def _draw_cost(axes: Axes, report: Report) -> None:
    """Draw, for each cost, the share of jobs that passed without costing more."""
    is_priced = bool(report["cost_usd"])
    for variant, metrics in report["arms"].items():
        if not metrics["per_task"]:
            continue
        points = []
        for result in report["results"]:
            if result.arm == variant:
                cost = (result.cost_usd or 0) if is_priced else result.usage.tokens
                points.append((cost, result.status == "passed"))
        costs = [0.0]
        shares = [0.0]
        passed = 0
        for cost, has_passed in sorted(points):
            if has_passed:
                passed += 1
            costs.append(cost)
            shares.append(passed / len(points))
        axes.step(costs, shares, where="post", color=_COLOURS[variant], label=VARIANT_NAMES[variant], linewidth=2)
    unit = "Dollars" if is_priced else "Tokens"
    axes.set(xlabel=f"{unit} for a task", ylabel="Passed within that", ylim=(0, 1.02))
    axes.locator_params(axis="x", nbins=4)  # more labels would overlap, as a cost can have many digits
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, ncols=2)
