"""Block Kit's pieces, and fitting them inside Slack's limits."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from bot.slack.controls import Action
from bot.slack.views.markup import clip

Block = dict[str, Any]

# Slack documents no limit for a whole message, but refuses some from about 11,000 characters.
BUDGET = 10_000
_REVISION = 10  # what an entry's block id gains when it is sent
CHART = "data_visualization"
_MOST_BLOCKS = 50
MOST_TEXT = 3000


class Message(NamedTuple):
    text: str  # for notifications and screen readers
    blocks: list[Block]
    shown: int = 0  # how many entries had room

    @property
    def payload(self) -> dict[str, Any]:
        return {"text": self.text, "blocks": self.blocks}


Renderer = Callable[[int], Message]  # given a budget in characters


def simple(mrkdwn: str) -> Renderer:
    return lambda _budget: Message(clip(mrkdwn, MOST_TEXT), [section(mrkdwn)])


def fitted(
    text: str,
    head: Sequence[Block],
    entries: Iterable[list[Block]],
    tail: Callable[[int], list[Block]],
    budget: int,
) -> Message:
    """Builds a message of as many entries as fit. `tail` is given that number."""
    blocks, shown, used = list(head), 0, size(head) + _REVISION
    for entry in entries:
        end, used = tail(shown + 1), used + size(entry) + _REVISION
        if len(blocks + entry + end) > _MOST_BLOCKS or used + size(end) > budget:
            break
        blocks, shown = blocks + entry, shown + 1
    return Message(text, blocks + tail(shown), shown)


def size(blocks: Sequence[Block]) -> int:
    """Returns the length as JSON. The sizes of parts add up to a little more than the whole's."""
    return len(json.dumps(blocks, ensure_ascii=False, separators=(",", ":")))


def section(*lines: str) -> Block:
    # Unless it is expanded, Slack folds the last lines, and so the fix, behind "see more".
    return {"type": "section", "text": _mrkdwn(lines), "expand": True}


def context(*lines: str) -> list[Block]:
    """Returns a context block, or no block if every line is empty."""
    return [{"type": "context", "elements": [_mrkdwn(lines)]}] if any(lines) else []


def preformatted(text: str) -> Block:
    """Rich text is never parsed, so a command keeps every character."""
    part = {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": text}]}
    return {"type": "rich_text", "elements": [part]}


def chart(title: str, categories: Sequence[str], series: Mapping[str, Sequence[float]]) -> Block:
    labels = [clip(category, 20) for category in categories]
    bars = [
        {
            "name": name,
            "data": [{"label": x, "value": y} for x, y in zip(labels, values, strict=True)],
        }
        for name, values in series.items()
    ]
    drawing = {"type": "bar", "series": bars, "axis_config": {"categories": labels}}
    return {"type": CHART, "title": title, "chart": drawing}


def divider() -> Block:
    return {"type": "divider"}


def label(text: str) -> Block:
    return {"type": "plain_text", "text": text}


def actions(*elements: Block) -> list[Block]:
    """Returns a row of buttons, or no block if there are none."""
    return [{"type": "actions", "elements": list(elements)}] if elements else []


def button(text: str, action: str, value: str) -> Block:
    return {"type": "button", "text": label(text), "action_id": action, "value": value}


def share_button(what: str, value: str) -> Block:
    """It asks first, since Slack does not tell a command who else is in the channel."""
    warning = (
        "Everyone in this channel, including any guests and people of other organisations, "
        f"will see {what}."
    )
    dialog = {
        "title": label("Share with the whole channel?"),
        "text": label(clip(warning, 300)),
        "confirm": label("Share"),
        "deny": label("Cancel"),
    }
    return button("Share", Action.SHARE, value) | {"confirm": dialog}


def _mrkdwn(lines: Iterable[str]) -> Block:
    # Unless it is verbatim, Slack turns a bare @here, #channel or URL into a mention or link.
    text = clip("\n".join(filter(None, lines)), MOST_TEXT)
    return {"type": "mrkdwn", "text": text, "verbatim": True}
