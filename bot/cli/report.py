"""`pending-bot report` and `history`: they read the bot's own store, and not the cluster."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

import click

from bot.app.serve import open_history, open_state, state_path
from bot.cli.as_json import report_json
from bot.cli.terminal import Terminal
from bot.config import load_settings
from bot.diagnosis import Audience
from bot.diagnosis.panels import Panel
from bot.diagnosis.text import Text, joined, plain, say
from bot.model import UserError
from bot.names import Names, Target
from bot.slack.query import words_of
from bot.tracking import report, stories, timelines
from bot.tracking.history import History
from bot.tracking.past_issues import PastIssue
from bot.tracking.records import Quote, Response, State
from bot.tracking.state_cache import StateCache


def print_report(words: Sequence[str], output: str) -> None:
    period = report.parse_period(words)
    built = report.build_report(*_stored(), period, datetime.now(UTC))
    if output == "json":
        backlog = [_issue_json(issue, is_open=True) for issue in built.long_standing]
        click.echo(json.dumps(report_json(built) | {"long_standing": backlog}, indent=2))
    else:
        Terminal().panels(report.panels(built))


def print_history(typed: Sequence[str], namespaces: Sequence[str], output: str) -> None:
    history, state = _stored()
    known = {*history.workloads(), *state.open_episodes}
    names = Names(past=(Target(key.namespace, key.name.lower()) for key in known))
    period, words = report.split_period(words_of(" ".join(typed)), names)
    lookup = names.resolve(words, words_of(" ".join(namespaces)))
    if lookup.unresolved:
        raise UserError(f"{plain(lookup.unresolved[0].text)} I know only those that had an issue.")
    selection = timelines.select(history, state, lookup, period, datetime.now(UTC))
    if output == "json":
        issues = [_issue_json(one, one in selection.still_open) for one in selection.issues]
        click.echo(json.dumps({"issues": issues}, indent=2))
        return
    heading = Panel(selection.heading, (), [say("{}", line) for line in selection.caveats])
    found = timelines.timelines(selection)
    Terminal().panels(
        [heading, *(Panel(title, (), [*map(_line, steps)]) for title, steps in found)]
    )


def _stored() -> tuple[History, State]:
    settings = load_settings()
    if not settings.state_in_cluster and not state_path(settings).exists():
        raise UserError(
            f"There is no state at {state_path(settings)}. Set PENDING_BOT_STATE as the bot has "
            "it: a path, or cluster with PENDING_BOT_STATE_NAMESPACE."
        )
    cache, history = StateCache(open_state(settings)[0]), History(open_history(settings))
    history.load()
    cache.sync()
    if cache.problem:
        raise UserError(cache.problem)
    return history, cache.state


def _line(step: timelines.Step) -> Text:
    def when(moment: datetime) -> str:
        return f"{moment.astimezone():%b %d %H:%M %Z}"

    if isinstance(what := step.what, Response):
        until = f", until {when(what.until)}" if what.until else ""
        what = joined([f"{timelines.verb_of(what)} by {what.user}{until}", what.note], ": ")
    return say("{}  {}", when(step.at), what)


def _issue_json(issue: PastIssue, is_open: bool) -> dict[str, object]:
    def time(seconds: float) -> str:
        return datetime.fromtimestamp(int(seconds), UTC).isoformat()

    def words(quote: Quote) -> str:
        return plain(stories.words_of(quote, Audience()))

    causes, incident = issue.story.causes, issue.story.incident
    return {
        "cluster": issue.cluster,
        "namespace": issue.namespace,
        "workload": issue.workload.workload._asdict(),
        "began": time(issue.began),
        "ended": None if is_open else time(issue.ended),
        "resolution": issue.resolution or None,
        "cause": issue.cause,
        "severity": issue.severity,
        "long_standing": issue.long_standing,
        "explanations": [{"at": time(one.at.timestamp()), "text": words(one)} for one in causes],
        "incident": incident and {"id": incident.subject, "text": words(incident)},
        "responses": [
            {
                "at": time(one.at.timestamp()),
                "user": one.user,
                "kind": timelines.verb_of(one).lower(),
                "until": one.until and time(one.until.timestamp()),
                "note": one.note,
            }
            for one in issue.story.responses
        ],
    }
