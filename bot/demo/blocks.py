"""Extracts the visible text, buttons and menus from Block Kit blocks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

_CODE = re.compile(r"```\n?(.+?)\n?```|`([^`\n]+)`", re.DOTALL)
_EMPHASIS = re.compile(r"(?<![^\W_])([*_~])(?=\S)(.+?)(?<=\S)\1(?![^\W_])")
_REFERENCE = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_HIDDEN_MARKS = str.maketrans("*_~", "\ue000\ue001\ue002")
_SHOWN_MARKS = str.maketrans("\ue000\ue001\ue002", "*_~")


@dataclass(frozen=True)
class Control:
    """A button, or one option of a menu."""

    block_id: str
    element: Json
    option: Json | None = None

    @property
    def label(self) -> str:
        return str((self.option or self.element)["text"]["text"])


def elements_of(block: Json) -> list[Json]:
    """The block's buttons and menus."""
    if block["type"] == "actions":
        return list(block["elements"])
    accessory = block.get("accessory")
    return [accessory] if accessory and accessory["type"] != "image" else []


def controls(blocks: list[Json]) -> Iterator[Control]:
    for block in blocks:
        for element in elements_of(block):
            if element["type"] == "button":
                yield Control(block["block_id"], element)
            for group in element.get("option_groups", [element]):
                for option in group.get("options", []):
                    yield Control(block["block_id"], element, option)


def with_ids(blocks: list[Json]) -> list[Json]:
    """Fill in the ids that the app left out, as Slack does."""
    for index, block in enumerate(blocks):
        block.setdefault("block_id", f"={index}")
        for position, element in enumerate(elements_of(block)):
            element.setdefault("action_id", f"={position}")
    return blocks


def readable(nodes: list[Json], separator: str = "\n") -> str:
    """The words without markup or controls."""
    return separator.join(filter(None, map(_words, nodes)))


def _words(node: Json) -> str:
    match node["type"]:
        case "mrkdwn":
            return _without_markup(node["text"])
        case "plain_text" | "text" | "raw_text" | "markdown":
            return str(node["text"])
        case "header" | "section":
            return readable([*filter(None, [node.get("text")]), *node.get("fields", [])])
        case "input":
            return readable([node["label"], *filter(None, [node.get("hint")])])
        case "data_visualization":
            return str(node["title"])
        case "context":
            return readable(node["elements"], " ")
        case "rich_text" | "rich_text_list":
            return readable(node["elements"])
        case "rich_text_section" | "rich_text_preformatted" | "rich_text_quote":
            return readable(node["elements"], "")
        case "table":
            return "\n".join(readable(row, "\t") for row in node["rows"])
        case "user" | "usergroup":
            return f"@{node[node['type'] + '_id']}"
        case "broadcast":
            return f"@{node['range']}"
        case "channel":
            return f"#{node['channel_id']}"
        case "emoji":
            return f":{node['name']}:"
        case "link":
            return str(node.get("text", node["url"]))
        case "date":
            return str(node.get("fallback", node["timestamp"]))
    return ""


def _without_markup(mrkdwn: str) -> str:
    # Emphasis can surround code but not start inside it, so marks in code are hidden first.
    text = _CODE.sub(lambda code: (code[1] or code[2]).translate(_HIDDEN_MARKS), mrkdwn)
    while _EMPHASIS.search(text):
        text = _EMPHASIS.sub(r"\2", text)
    text = _REFERENCE.sub(lambda ref: ref[2] or re.sub(r"^!(subteam\^)?", "@", ref[1]), text)
    text = text.translate(_SHOWN_MARKS)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
