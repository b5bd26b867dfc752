"""The verdict lines of a check, which the terminal, Markdown and Slack share."""

from collections.abc import Iterator

from bot.check.drain import Drain
from bot.check.forecast import Forecast, Outlook
from bot.diagnosis.phrases import pod_names
from bot.diagnosis.text import Role, Span, Text, counted, joined, listed, node, plain, say

_WORDS = {
    Outlook.STUCK: "stuck",
    Outlook.MAY: "may be stuck",
    Outlook.UNKNOWN: "unknown",
    Outlook.NEEDS_NODE: "needs a new node",
}


def verdict(forecast: Forecast, strict: bool = False) -> tuple[str, list[str]]:
    """Its mark, and the facts that follow its name."""
    unchecked = plain(listed(forecast.unchecked, len(forecast.unchecked)))
    facts = [
        forecast.workload.kind,
        counted(forecast.pods, "pod") if forecast.pods or forecast.passes() else "",
        _WORDS.get(forecast.outlook, ""),
        unchecked and f"not checked: {unchecked}",
    ]
    return _mark(forecast.passes(strict), forecast.outlook), [*filter(None, facts)]


def drain_headline(drain: Drain, strict: bool = False) -> Text:
    gone = (
        listed([*map(node, drain.nodes)])
        if len(drain.nodes) <= 3
        else f"those {len(drain.nodes):,} nodes"
    )
    failing = counted(sum(not found.passes() for found in drain.workloads), "workload")
    moved = counted(drain.displaced, "displaced pod")
    is_each = all(found.outlook is not Outlook.MAY for found in drain.workloads)
    is_by_order = not any(found.pool for found in drain.workloads if not found.passes())
    order = ", depending on the order of scheduling" * is_by_order
    outcome = {
        Outlook.FITS: f"there is room for the {moved}"
        if drain.displaced
        else "no pod needs a new place",
        Outlook.NEEDS_NODE: f"some of the {moved} need a new node, which an autoscaler may make",
        Outlook.STUCK: f"{'' if is_each else 'up to '}{failing} would be left stuck",
        Outlook.MAY: f"{failing} may be left stuck{order}",
        Outlook.UNKNOWN: f"I cannot tell for {failing}",
    }[drain.outlook]
    is_held_up = drain.budgets or drain.not_recreated
    but = ", but a drain would not go through" if is_held_up and failing.startswith("0") else ""
    unchecked = say("Not checked: {}.", listed(drain.unchecked)) if drain.unchecked else ()
    mark = _mark(drain.passes(strict), Outlook.STUCK if but else drain.outlook)
    if drain.is_partial:  # What is hidden may yet be left stuck.
        mark, gone = (
            mark.replace("✔", "?"),
            say("{}, in the namespaces that may be seen here", gone),
        )
    return joined([say("{} Without {}, {}{}.", mark, gone, outcome, but), unchecked])


def drain_notes(drain: Drain) -> Iterator[Text]:
    if drain.room:
        yield drain.room
    for budget in drain.budgets:
        yield say(
            "The PodDisruptionBudget {} {} stall the drain. {}",
            Span(Role.NAME, f"{budget.namespace}/{budget.name}", budget.namespace),
            "would" if budget.is_certain else "may",
            budget.explanation,
        )
    if drain.not_recreated:
        yield say("Nothing would recreate {}.", pod_names(drain.not_recreated, "", 20))


def _mark(passes: bool, outlook: Outlook) -> str:
    return "✔" if passes else "✘" if outlook is Outlook.STUCK else "?"
