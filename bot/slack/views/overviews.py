"""Answers that are not a list of issues: capacity, the report and the like."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from bot.diagnosis.panels import Panel
from bot.slack.controls import Action, ControlRef
from bot.slack.query import Query
from bot.slack.views.blocks import (
    BUDGET,
    Block,
    Message,
    Renderer,
    actions,
    button,
    chart,
    context,
    fitted,
    section,
    share_button,
)
from bot.slack.views.markup import as_of, code_block, render
from bot.tracking.report import MOST_ROWS, Report


class Overview(NamedTuple):
    query: Query  # as it was understood
    view: Callable[[list[Block], int], Message]  # given its last blocks and a budget

    def renderer(self, *, shareable: bool = False, origin: str = "") -> Renderer:
        value = ControlRef(query=str(self.query)).encode()
        share = (
            [share_button("this answer, with the names and figures in it", value)]
            if shareable
            else []
        )
        row = actions(button("Refresh", Action.REFRESH, value), *share)
        return partial(self.view, context(origin) + row)


def overview_view(
    panels: Iterable[Panel],
    now: datetime,
    footnotes: Sequence[str],
    controls: list[Block],
    budget: int,
    *,
    left_out: Callable[[int], str] = lambda _: "",
    extra: Block | None = None,
) -> Message:
    """The first panel is the heading, which `extra` follows.

    `left_out` is told how many of the others had room.
    """
    others = iter(panels)
    first = next(others)

    def tail(shown: int) -> list[Block]:
        return context(left_out(shown), *footnotes, as_of(now)) + controls

    head = [_panel(first), *([extra] if extra else [])]
    return fitted(render(first.title), head, ([_panel(one)] for one in others), tail, budget)


def report_view(
    report: Report,
    panels: Sequence[Panel],
    footnotes: Sequence[str],
    controls: list[Block],
    budget: int,
) -> Message:
    """A smaller budget means that Slack refused the message, so bars stand in for the chart."""
    if budget < BUDGET or not report.seconds:
        return overview_view(panels, report.now, footnotes, controls, budget)
    causes = report.by_cause[:MOST_ROWS]
    unit, size = ("Hours", 3600) if causes[0].seconds >= 7200 else ("Minutes", 60)
    series = {"This period": [round(total.seconds / size, 1) for total in causes]}
    if report.comparable and report.seconds_before:
        series["The period before"] = [round(total.seconds_before / size, 1) for total in causes]
    drawn = chart(f"{unit} lost by cause", [total.name for total in causes], series)
    return overview_view(
        [panels[0], *panels[2:]], report.now, footnotes, controls, budget, extra=drawn
    )


def _panel(panel: Panel) -> Block:
    title = render(panel.title, 300)
    lines = (render(line, 500) for line in panel.lines)
    return section(f"*{title}*", code_block(panel.rows), *lines)
