"""Runs our commands as a user does."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

SCRIPTS = Path(sys.executable).parent


def run(*arguments, program=SCRIPTS / "pending-bot", stdin="", cwd=None, **environment):
    return subprocess.run(
        [program, *map(str, arguments)],
        input=stdin,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=120,
    )


@contextmanager
def serving(variables):
    with subprocess.Popen([SCRIPTS / "pending-bot", "serve"], env=os.environ | variables) as bot:
        try:
            yield
        finally:
            bot.terminate()


def slack_environment(slack):
    return {
        "SLACK_API_URL": slack.api_url,
        "SLACK_BOT_TOKEN": slack.bot_token,
        "SLACK_APP_TOKEN": slack.app_token,
        "PENDING_BOT_HOST": "127.0.0.1",
        "PENDING_BOT_PORT": "0",
    }
