"""Slack's documented limits, as tables of rules. Lengths are in characters."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from bot.demo.blocks import Json, elements_of
from bot.demo.errors import LimitError

MESSAGE_BLOCKS = 50
MODAL_BLOCKS = 100
# Undocumented: apps report msg_blocks_too_long from about this size of serialised blocks.
MESSAGE_SIZE = 13_000
VIEW_BYTES = 250_000
POSTED_TEXT = 40_000
UPDATED_TEXT = 4_000
TRIGGER_SECONDS = 3
RESPONSE_URL_SECONDS = 30 * 60
RESPONSE_URL_USES = 5
CONNECTIONS = 10

# Given a value and its path, a rule yields what is wrong with it.
Rule = Callable[[Any, str], Iterator[str]]


def must_be(wanted: str, holds: Callable[[Any], bool]) -> Rule:
    def check(value: Any, path: str) -> Iterator[str]:
        if not holds(value):
            yield f"{path} must be {wanted}"

    return check


def string(most: int, least: int = 1) -> Rule:
    return must_be(
        f"a string of {least} to {most} characters",
        lambda value: isinstance(value, str) and least <= len(value) <= most,
    )


def choice(*allowed: str) -> Rule:
    return must_be(" or ".join(allowed), lambda value: value in allowed)


def many(item: Rule, most: int = MESSAGE_SIZE, least: int = 1) -> Rule:
    def check(value: Any, path: str) -> Iterator[str]:
        if not (isinstance(value, list) and least <= len(value) <= most):
            yield f"{path} must be a list of {least} to {most} items"
            return
        for index, element in enumerate(value):
            yield from item(element, f"{path}/{index}")

    return check


def shape(*needs: str, **fields: Rule) -> Rule:
    """An object with no other fields than these. A need of "a|b" is met by either."""

    def check(value: Any, path: str) -> Iterator[str]:
        if not isinstance(value, dict):
            yield f"{path} must be an object"
            return
        for need in needs:
            if value.keys().isdisjoint(need.split("|")):
                yield f"{path} needs {need}"
        for name, member in value.items():
            if name in fields:
                yield from fields[name](member, f"{path}/{name}")
            elif name != "type":
                yield f"{path} has the unknown field {name}"

    return check


def typed(**shapes: Rule) -> Rule:
    """An object whose `type` says which of these shapes it has."""

    def check(value: Any, path: str) -> Iterator[str]:
        kind = str(value.get("type")) if isinstance(value, dict) else None
        if kind in shapes:
            yield from shapes[kind](value, path)
        else:
            yield f"{path} must have the type {' or '.join(shapes)}"

    return check


FLAG = must_be("true or false", lambda value: isinstance(value, bool))
NUMBER = must_be("a whole number", lambda value: isinstance(value, int))
ID = string(255)
URL = string(3000)
WORDS = string(POSTED_TEXT)


def texts(most: int) -> dict[str, Rule]:
    return {
        "plain_text": shape("text", text=string(most), emoji=FLAG),
        "mrkdwn": shape("text", text=string(most), verbatim=FLAG),
    }


def plain(most: int) -> Rule:
    return typed(plain_text=texts(most)["plain_text"])


def block(*needs: str, **fields: Rule) -> Rule:
    return shape(*needs, block_id=ID, **fields)


STYLE = choice("primary", "danger")
CONFIRM = shape(
    "title",
    "text",
    title=plain(100),
    text=typed(**texts(300)),
    confirm=plain(30),
    deny=plain(30),
    style=STYLE,
)
OPTION = shape("text", "value", text=plain(75), value=string(75), description=plain(75), url=URL)
OPTION_GROUP = shape("label", "options", label=plain(75), options=many(OPTION, 100))
IMAGE = shape("image_url", "alt_text", image_url=URL, alt_text=string(2000))
CONTROLS = {
    "button": shape(
        "text",
        text=plain(75),
        value=string(2000),
        url=URL,
        style=STYLE,
        accessibility_label=string(75),
        action_id=ID,
        confirm=CONFIRM,
    ),
    "overflow": shape("options", options=many(OPTION, 5), action_id=ID, confirm=CONFIRM),
    "static_select": shape(
        "options|option_groups",
        options=many(OPTION, 100),
        option_groups=many(OPTION_GROUP, 100),
        initial_option=OPTION,
        placeholder=plain(150),
        focus_on_load=FLAG,
        action_id=ID,
        confirm=CONFIRM,
    ),
}

SPAN_STYLE = shape(bold=FLAG, italic=FLAG, strike=FLAG, underline=FLAG, code=FLAG)
SPAN = typed(
    text=shape("text", text=WORDS, style=SPAN_STYLE),
    link=shape("url", url=URL, text=WORDS, unsafe=FLAG, style=SPAN_STYLE),
    user=shape("user_id", user_id=ID, style=SPAN_STYLE),
    usergroup=shape("usergroup_id", usergroup_id=ID, style=SPAN_STYLE),
    channel=shape("channel_id", channel_id=ID, style=SPAN_STYLE),
    broadcast=shape("range", range=choice("here", "channel", "everyone")),
    emoji=shape("name", name=ID, unicode=ID, style=SPAN_STYLE),
    date=shape(
        "timestamp",
        "format",
        timestamp=NUMBER,
        format=WORDS,
        fallback=WORDS,
        url=URL,
        style=SPAN_STYLE,
    ),
)
PARAGRAPH = shape("elements", elements=many(SPAN, least=0))
BORDERED = shape("elements", elements=many(SPAN, least=0), border=NUMBER, language=ID)
RICH_PART = typed(
    rich_text_section=PARAGRAPH,
    rich_text_preformatted=BORDERED,
    rich_text_quote=BORDERED,
    rich_text_list=shape(
        "style",
        "elements",
        style=choice("bullet", "ordered"),
        elements=many(typed(rich_text_section=PARAGRAPH)),
        indent=NUMBER,
        offset=NUMBER,
        border=NUMBER,
    ),
)
RICH_TEXT = block("elements", elements=many(RICH_PART))
CELL = typed(raw_text=shape("text", text=WORDS), rich_text=RICH_TEXT)
COLUMN = shape(align=choice("left", "center", "right"), is_wrapped=FLAG)

POINT = shape(
    "label",
    "value",
    label=string(20),
    value=must_be("a number", lambda value: isinstance(value, int | float)),
)
BAR_CHART = shape(
    "series",
    "axis_config",
    series=many(shape("name", "data", name=string(20), data=many(POINT, 20)), 12),
    axis_config=shape(
        "categories", categories=many(string(20), 20), x_label=string(50), y_label=string(50)
    ),
)

INPUT = block(
    "label",
    "element",
    label=plain(2000),
    hint=plain(2000),
    optional=FLAG,
    element=typed(
        plain_text_input=shape(action_id=ID, initial_value=string(3000), max_length=NUMBER),
        datetimepicker=shape(action_id=ID, initial_date_time=NUMBER),
    ),
)

BLOCK = typed(
    input=INPUT,
    data_visualization=block("title", "chart", title=string(50), chart=typed(bar=BAR_CHART)),
    header=block("text", text=plain(150)),
    section=block(
        "text|fields",
        text=typed(**texts(3000)),
        fields=many(typed(**texts(2000)), 10),
        accessory=typed(image=IMAGE, **CONTROLS),
        expand=FLAG,
    ),
    context=block("elements", elements=many(typed(image=IMAGE, **texts(3000)), 10)),
    actions=block("elements", elements=many(typed(**CONTROLS), 25)),
    divider=block(),
    rich_text=RICH_TEXT,
    markdown=block("text", text=string(12_000)),
    table=block("rows", rows=many(many(CELL, 20), 100), column_settings=many(COLUMN, 20)),
)
MODAL = typed(
    modal=shape(
        "title",
        "blocks",
        title=plain(24),
        close=plain(24),
        submit=plain(24),
        blocks=many(BLOCK, MODAL_BLOCKS),
        private_metadata=string(3000, least=0),
        callback_id=ID,
        external_id=ID,
        clear_on_close=FLAG,
        notify_on_close=FLAG,
    )
)


def check_message(text: str, blocks: Any, most_size: int) -> None:
    if not text and not blocks:
        raise LimitError("no_text")
    if not isinstance(blocks, list):
        raise LimitError("invalid_blocks_format")
    _refuse("invalid_blocks", many(BLOCK, MESSAGE_BLOCKS, least=0)(blocks, "/blocks"))
    _refuse("invalid_blocks", _repeats(blocks))
    if (size := len(_serialised(blocks))) > most_size:
        raise LimitError("msg_blocks_too_long", f"{size} characters, of at most {most_size}")


def check_update(text: str, old: list[Json], new: list[Json]) -> None:
    """What chat.update demands of a message that is valid in itself."""
    if len(text) > UPDATED_TEXT:
        raise LimitError("msg_too_long", f"{len(text)} characters, of at most {UPDATED_TEXT}")
    if new and _count("rich_text", old) and not _count("rich_text", new):
        raise LimitError("block_mismatch", "rich_text cannot be replaced by other blocks")


def check_renewed_ids(old: list[Json], new: list[Json]) -> None:
    """Slack takes such an edit, but its clients then keep the state of the old block's menus."""
    before = {block["block_id"] for block in old if not block["block_id"].startswith("=")}
    kept = (block["block_id"] for block in new if block["block_id"] in before)
    _refuse("invalid_blocks", (f"block_id {id_} was not renewed" for id_ in kept))


def check_modal(view: Any) -> None:
    _refuse("invalid_arguments", MODAL(view, "/view"))
    _refuse("invalid_arguments", _repeats(view["blocks"]))
    if _count("input", view["blocks"]) and "submit" not in view:
        raise LimitError("invalid_arguments", "a view with an input needs submit")
    if len(_serialised(view).encode()) > VIEW_BYTES:
        raise LimitError("view_too_large")


def _repeats(blocks: list[Json]) -> Iterator[str]:
    scopes = [("block_id", blocks), *(("action_id", elements_of(block)) for block in blocks)]
    for key, holders in scopes:
        uses = Counter(holder[key] for holder in holders if key in holder)
        yield from (f"{key} {name} is used twice" for name, count in uses.items() if count > 1)
    if _count("table", blocks) > 1:
        yield "only one table is allowed"
    for chart in (block["chart"] for block in blocks if "chart" in block):
        categories = sorted(set(chart["axis_config"]["categories"]))
        for series in chart["series"]:
            if sorted(point["label"] for point in series["data"]) != categories:
                yield f"the series {series['name']} needs one point for each category"


def _count(kind: str, blocks: list[Json]) -> int:
    return sum(block["type"] == kind for block in blocks)


def _refuse(code: str, problems: Iterator[str]) -> None:
    if detail := "; ".join(problems):
        raise LimitError(code, detail)


def _serialised(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
