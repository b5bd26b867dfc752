import json
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from bot.tracking.records import Quote, Response, Story
from bot.tracking.sqlite import SqliteStore
from tests.support.bot import history_of
from tests.support.commands import run
from tests.tracking.test_history import opened, past


@pytest.fixture
def history(tmp_path):
    now = datetime.now(UTC)
    seen, ended = now - timedelta(minutes=170), int(now.timestamp()) - 7200
    story = Story(
        (Quote(seen, "resources", ("Not enough ", ("resource", "memory"), ".")),),
        responses=(Response(seen, "U1", note="\x1b[31m[bold]Ordered a node"),),
    )
    web = replace(past(), ended=ended, resolution="running", story=story)
    SqliteStore(tmp_path / "db").load()
    opened(history_of(tmp_path / "db"), replace(past("api"), ended=ended - 200_000), web, now=now)
    return lambda *words: run("history", *words, PENDING_BOT_STATE=tmp_path / "db")


def test_a_timeline_as_text_and_as_json(history):
    heading, _, title, *steps = history("Shop/Web").stdout.splitlines()
    assert heading == "1 issue for shop/web in the last 90 days" and title.startswith("shop/web")
    assert [step.split("  ", 2)[-1] for step in steps] == [
        "Began.",
        "Not enough memory.",
        "Acknowledged by U1:  [31m[bold]Ordered a node",
        "Resolved: now running.",
    ]
    [issue] = json.loads(history("12h", "-o", "json").stdout)["issues"]
    assert (issue["resolution"], issue["responses"][0]["user"]) == ("running", "U1")
    assert history("-n", "shop", "7d").stdout.startswith("2 issues for shop in the last 7 days")


def test_an_unknown_name_is_an_error(history):
    done = history("shop/wbe")
    assert done.returncode == 2 and "Did you mean shop/web?" in done.stderr
