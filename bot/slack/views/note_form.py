"""The modal in which an acknowledgement gets a note, or a snooze a date."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Self

from bot.slack.controls import Action
from bot.slack.views.blocks import Block, label, section
from bot.slack.views.entries import IssueItem, NameFormat
from bot.tracking import acks

LONGEST_NOTE = 200
LONGEST_SNOOZE = timedelta(days=90)


class NoteForm(NamedTuple):
    note: str
    until: datetime | None

    @classmethod
    def of(cls, view: Mapping[str, Any]) -> Self:
        """Reads a submitted view."""
        values = view["state"]["values"]
        note = values["note"]["note"].get("value") or ""
        until = values["until"]["until"].get("selected_date_time")
        return cls(
            " ".join(note.split())[:LONGEST_NOTE],
            None if until is None else datetime.fromtimestamp(until, UTC),
        )

    def errors(self, now: datetime) -> dict[str, str]:
        """By the id of the block at fault."""
        if self.until and not now < self.until <= now + LONGEST_SNOOZE:
            return {"until": f"Choose a time within the next {LONGEST_SNOOZE.days} days."}
        return {}


def note_form_view(items: Sequence[IssueItem], metadata: str) -> Block:
    shown = acks.sole([item.ack for item in items if item.ack], len(items))
    note: Block = {"type": "plain_text_input", "max_length": LONGEST_NOTE}
    until: Block = {"type": "datetimepicker"}
    if shown and shown.note:
        note["initial_value"] = shown.note.text
    if shown and shown.snooze:
        until["initial_date_time"] = int(shown.until.timestamp())
    without = "it stays as it is" if shown else "it is acknowledged"
    return {
        "title": label("Note and snooze"),
        "submit": label("Save"),
        "callback_id": Action.SUBMIT,
        "private_metadata": metadata,
        "blocks": [
            section(f"*{NameFormat(namespaces=True).names(items)}*"),
            _input("note", "Note", "Whoever sees this entry or its history will read it.", note),
            _input("until", "Snooze until", f"Without a time, {without}.", until),
        ],
    }


def _input(id_: str, title: str, hint: str, element: Block) -> Block:
    return {
        "type": "input",
        "block_id": id_,
        "optional": True,
        "label": label(title),
        "hint": label(hint),
        "element": element | {"action_id": id_},
    }
