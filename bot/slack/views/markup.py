"""Slack's mrkdwn, in which text from a cluster or a user stays text."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache

from bot.diagnosis.text import Role, Span, Text, duration

_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "`": "ˋ"})
# These marks have no escape, so look-alikes stand in. Inside a word they are inert.
_LOOK_ALIKES = {"*": "∗", "_": "ˍ", "~": "∼", ":": "꞉"}
_MARK = re.compile(r"(?<![^\W_])[*_~]|[*_~](?![^\W_])|(?<!\w):(?=[\w+-]+:)")
_SPACES, _CUT_ENTITY = re.compile(r"\s+"), re.compile(r"&\w*…$")
_INVISIBLE = re.compile("[\0-\x08\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: max(0, most - 1)] + "…"


@lru_cache(maxsize=1024)  # Most spans are our own few words.
def plain(text: str, most: int = 300) -> str:
    return _MARK.sub(lambda mark: _LOOK_ALIKES[mark[0]], _escaped(text, most))


def code(text: str, most: int = 300) -> str:
    inside = _escaped(text, most).strip()
    return f"`{inside}`" if inside else ""


def code_block(rows: Sequence[str]) -> str:
    lines = (_INVISIBLE.sub("", row).translate(_ENTITIES) for row in rows)
    return "```" + "\n".join(lines) + "```" if rows else ""


def render(text: Text, most: int = 900) -> str:
    """Returns the spans as mrkdwn, truncated without breaking their markup."""
    shown = ""
    for span in text:
        if most - len(shown) < min(len(span.text), 10):
            return shown.removesuffix("…") + "…"
        shown += _span(span, most - len(shown))
    return shown


def age(elapsed: timedelta) -> str:
    """Formats a duration to the minute, since each change of text costs an edit."""
    return duration(elapsed) if elapsed >= timedelta(minutes=1) else "under a minute"


def ordinal(number: int) -> str:
    suffixes = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"


def ago(moment: datetime, now: datetime) -> str:
    return f"<!date^{int(moment.timestamp())}^{{ago}}|{age(now - moment)} ago>"


def when(moment: datetime) -> str:
    """Formats a time that Slack shows in the reader's time zone."""
    tokens = "{date_short_pretty} at {time}"
    return f"<!date^{int(moment.timestamp())}^{tokens}|{moment:%b %d at %H:%M %Z}>"


def as_of(moment: datetime) -> str:
    tokens = "{date_short_pretty} at {time_secs}"
    return f"As of <!date^{int(moment.timestamp())}^{tokens}|{moment:%b %d at %H:%M:%S %Z}>"


def mention(whom: str) -> str:
    """Formats a mention of a user id, a group id, "here" or "channel"."""
    if whom in {"here", "channel"}:
        return f"<!{whom}>"
    return f"<!subteam^{plain(whom)}>" if whom.startswith("S") else f"<@{plain(whom)}>"


def _span(span: Span, most: int) -> str:
    match span.role:
        case Role.TEXT:
            return plain(span.text, most)
        case Role.AMOUNT:
            return f"*{plain(span.text, most)}*"
        case Role.RESOURCE | Role.TAINT:
            return f"*{code(span.text, most)}*"
        case _:
            return code(span.text, most)


def _escaped(text: str, most: int) -> str:
    one_line = _SPACES.sub(" ", _INVISIBLE.sub("", text))
    return _CUT_ENTITY.sub("…", clip(one_line.translate(_ENTITIES), most))
