"""The answer to /pending history."""

from collections.abc import Sequence

from bot.diagnosis.text import counted
from bot.slack.views.blocks import MOST_TEXT, Block, Message, context, fitted, section
from bot.slack.views.markup import as_of, mention, plain, render, when
from bot.tracking.records import Response
from bot.tracking.timelines import Selection, Step, Timeline, verb_of


def history_view(
    selection: Selection,
    timelines: Sequence[Timeline],
    footnotes: Sequence[str],
    controls: list[Block],
    budget: int,
) -> Message:
    def tail(shown: int) -> list[Block]:
        rest = counted(len(timelines) - shown, "earlier timeline")
        left_out = f"No room for {rest}. Name a workload, or run `pending-bot history`."
        return (
            context(left_out * (shown < len(timelines)), *footnotes, as_of(selection.now))
            + controls
        )

    heading = render(selection.heading, 400)
    return fitted(heading, [section(f"*{heading}*")], map(_timeline, timelines), tail, budget)


def _timeline(timeline: Timeline) -> list[Block]:
    parts: list[list[str]] = [[f"*{render(timeline.title, 400)}*"]]
    for line in map(_step, timeline.steps):
        if len("\n".join([*parts[-1], line])) > MOST_TEXT:
            parts.append([])
        parts[-1].append(line)
    return [section(*lines) for lines in parts]


def _step(step: Step) -> str:
    if not isinstance(what := step.what, Response):
        return f"• {when(step.at)} · {render(what, 480)}"
    until = f", until {when(what.until)}" if what.until else ""
    note = f" 📝 {plain(what.note)}" if what.note else ""
    return f"• {when(step.at)} · {verb_of(what)} by {mention(what.user)}{until}{note}"
