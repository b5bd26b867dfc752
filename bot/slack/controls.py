"""Action ids and values of buttons. Posted buttons outlive releases, so these never change."""

import re
from datetime import timedelta
from enum import StrEnum
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, urlencode

from bot.model import UserError

_LONGEST_IN_BLOCK_ID = 240  # of 255
# The first release takes this for a link without a label, and so ignores it.
_EXTRA = re.compile(r"<([^<>|]*)\|>")

SNOOZES = {
    "1 hour": timedelta(hours=1),
    "4 hours": timedelta(hours=4),
    "1 day": timedelta(days=1),
    "1 week": timedelta(weeks=1),
}


class Action(StrEnum):
    ACKNOWLEDGE = "acknowledge"
    SNOOZE = "snooze"  # Its options' values are seconds.
    UNDO = "undo"
    NOTE = "note"  # Opens the form, as the snooze option of this value does.
    SUBMIT = "submit"  # The form's callback id.
    DETAILS = "details"
    REFRESH = "refresh"
    MORE = "more"
    BACK = "back"
    SHARE = "share"
    CHOOSE = "choose"  # A number may follow, since the ids in a block have to differ.


class ControlRef(NamedTuple):
    """What a control refers to, what its message showed, and how to render that again.

    Slack does not send a private message back with a click, so all of it has to be here.
    """

    issue: str = ""  # An issue's id. Without one, the post's entries from start up to stop.
    post: str = ""
    start: int = 0  # In an answer, the first entry of the page, unless there is a cursor.
    stop: int = 0
    query: str = ""  # An answer's command.
    seen: str = ""  # The id of the click that was shown. The first release does not say.
    cursor: str = ""  # In an answer, the position of the page's first entry.

    def encode(self) -> str:
        extras = {"seen": self.seen, "from": self.cursor}
        extra = urlencode({key: value for key, value in extras.items() if value})
        query = with_extra(self.query, extra) if extra else self.query
        return f"v1|{self.issue}|{self.post}|{self.start}|{self.stop}|{query}"

    @property
    def block_id(self) -> str:
        """Holds as much of the reference as fits, since a menu has no value."""
        forms = self, self._replace(cursor=""), self._replace(cursor="", query="")
        return next(id_ for form in forms if len(id_ := form.encode()) <= _LONGEST_IN_BLOCK_ID)

    @classmethod
    def decode(cls, value: str) -> Self:
        extras = dict(parse_qsl("&".join(_EXTRA.findall(value))))
        seen, cursor = extras.get("seen", ""), extras.get("from", "")
        match _EXTRA.sub("", value).split("|", 5):
            case ["v1", issue, post, start, stop, query] if start.isdecimal() and stop.isdecimal():
                return cls(issue, post, int(start), int(stop), query, seen, cursor)
        raise UserError("This button is from a later release of the bot. Run the command again.")


def with_extra(value: str, extra: str) -> str:
    return f"{value}<{extra}|>"
