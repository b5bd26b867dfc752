from contextlib import ExitStack

import pytest

from tests.support import bot
from tests.support.bot import Clock, ScriptedCluster, running_bot

slack = bot.slack


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def start(slack, clock, tmp_path):
    """Starts the bot on some manifests, and returns its cluster."""
    with ExitStack() as stack:

        def starting(*manifests, sources=None, **settings):
            sources = sources or ScriptedCluster(*manifests)
            stack.enter_context(running_bot(slack, sources, tmp_path / "db", clock, **settings))
            return sources

        yield starting
