"""The report's plots, as SVG. They hold no text from a user or a model."""

import io
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from autodev.evals.reports.tables import Report, arm_name

_INK = "#767f8c"  # readable on white and on black
_COLOURS = {"agent": "#3b7dd8", "zero_shot": "#e08a2e", "gold": "#3d9970", "empty": _INK}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_STYLE: dict[Any, Any] = {
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "legend.frameon": False,
}


def plots(report: Report) -> Iterator[tuple[str, str]]:
    """Each with its caption."""
    wanted: dict[str, Callable[[Axes, Report], None]] = {"Pass rates, with 95% intervals": _rates}
    if (report["arms"].get("agent") or {}).get("per_task"):
        wanted |= {"Commands by kind": _commands, "Cost against success": _cost}
    for caption, draw in wanted.items():
        with rc_context(_STYLE):
            draw((figure := Figure((4.6, 3), layout="constrained")).subplots(), report)
            figure.savefig(image := io.StringIO(), format="svg", transparent=True, metadata=_NO_METADATA)
        yield caption, image.getvalue()[image.getvalue().index("<svg") :]


def _rates(axes: Axes, report: Report) -> None:
    for arm, own in report["arms"].items():
        rate, (low, high) = own["pass_at"]["1"]["rate"], own["pass_at"]["1"]["interval"]
        spread = [[max(rate - low, 0)], [max(high - rate, 0)]]
        axes.barh(arm_name(arm), rate, 0.55, xerr=spread, color=_COLOURS[arm], ecolor=_INK, capsize=4)
    if published := {arm_name(a): rate for a, rate in report["published"]["rates"].items() if a in report["arms"]}:
        axes.scatter(
            list(published.values()), list(published), marker="D", color="#a64ca6", label="Published", zorder=3
        )
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    axes.set_xlim(0, 1.02)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _commands(axes: Axes, report: Report) -> None:
    own = report["arms"]["agent"]["per_task"]
    axes.barh(list(own["commands_by_kind"]), list(own["commands_by_kind"].values()), color=_COLOURS["agent"])
    axes.barh("malformed", own["malformed"], color="#d0504a")
    axes.invert_yaxis()
    axes.set_xlabel("For each task")


def _cost(axes: Axes, report: Report) -> None:
    is_priced = bool(report["cost_usd"])
    for arm in (arm for arm, own in report["arms"].items() if own["per_task"]):
        results = [result for result in report["results"] if result.arm == arm]
        points = sorted(((r.cost_usd or 0) if is_priced else r.usage.tokens, r.status == "passed") for r in results)
        shares = accumulate(passed / len(results) for _, passed in points)
        costs = [0, *(cost for cost, _ in points)]
        axes.step(costs, [0, *shares], where="post", color=_COLOURS[arm], label=arm_name(arm), linewidth=2)
    axes.set(xlabel=f"{'Dollars' if is_priced else 'Tokens'} for a task", ylabel="Passed within that", ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, ncols=2)
