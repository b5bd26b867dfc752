"""The answer of `check`, for a terminal, as Markdown or as JSON."""

import json
from collections.abc import Sequence

import click

from bot.check import UNFORESEEN, Drain, Forecast
from bot.check.wording import drain_headline, drain_notes
from bot.cli.as_json import drain_json, forecast_json
from bot.cli.check.markdown import Markdown
from bot.cli.terminal import Terminal
from bot.diagnosis.text import listed, say


def of_deploy(
    forecasts: list[Forecast], skipped: Sequence[str], notes: list[str], output: str, strict: bool
) -> None:
    if output == "json":
        answer = {
            "workloads": [*map(forecast_json, forecasts)],
            "skipped_kinds": skipped,
            "unforeseen": UNFORESEEN,
            "notes": notes,
            "passes": all(forecast.passes(strict) for forecast in forecasts),
        }
        click.echo(json.dumps(answer, indent=2))
        return
    out = Markdown() if output == "markdown" else Terminal()
    for forecast in forecasts:
        out.forecast(forecast, strict)
    if not forecasts:
        out.line(say("The manifests hold no workload."))
    if skipped:
        out.line(say("Not checked: pods that a {} may make.", listed(skipped, 8, "or")), "dim")
    for note in (*notes, UNFORESEEN):
        out.line(say("{}", note), "dim")


def of_drain(drain: Drain, output: str, strict: bool) -> None:
    if output == "json":
        click.echo(json.dumps(drain_json(drain) | {"passes": drain.passes(strict)}, indent=2))
        return
    out = Markdown() if output == "markdown" else Terminal()
    out.line(drain_headline(drain, strict), "bold")
    if drain.workloads:
        click.echo()
    for forecast in drain.workloads:
        out.forecast(forecast, strict)
    for note in drain_notes(drain):
        out.line(note)
