"""`pending-bot report`: reads the bot's own store, and not the cluster."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

import click

from bot.app.serve import open_history, open_state, state_path
from bot.cli.as_json import report_json
from bot.cli.terminal import Terminal
from bot.config import load_settings
from bot.model import UserError
from bot.tracking.history import History
from bot.tracking.report import build_report, panels, parse_period
from bot.tracking.state_cache import StateCache


def print_report(words: Sequence[str], output: str) -> None:
    period, settings, now = parse_period(words), load_settings(), datetime.now(UTC)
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
    report = build_report(history, cache.state, period, now)
    if output == "json":
        click.echo(json.dumps(report_json(report), indent=2))
    else:
        Terminal().panels(panels(report))
