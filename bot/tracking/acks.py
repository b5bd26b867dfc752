"""What Acknowledge, Snooze and Undo change, on one issue or a group. Pure: time is passed in."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from bot.tracking.records import Ack, Changes, IssueKey, Undo

DOUBLE_CLICK = timedelta(seconds=2)
_MOST_UNDOS = 4


def latest(acks: Collection[Ack]) -> Ack | None:
    """Returns the one that an entry shows, and whose click its Undo takes back."""
    covered = Counter(ack.click for ack in acks)
    return max(acks, key=lambda ack: (ack.at, covered[ack.click], ack.click), default=None)


def latest_click(acks: Collection[Ack]) -> str:
    shown = latest(acks)
    return shown.click if shown else "none"


def just_changed(clicks: Iterable[Ack | Undo], user: str, now: datetime) -> set[IssueKey]:
    return {one.issue for one in clicks if one.user == user and abs(now - one.at) < DOUBLE_CLICK}


def add(wanted: Iterable[Ack], held: Mapping[IssueKey, Ack], may_extend: bool) -> Changes:
    """Never shortens what is held. A snooze extends it only if `may_extend`, and keeps its note."""
    changes = Changes()
    for ack in wanted:
        old = held.get(ack.issue)
        if not old:
            changes.put.append(ack)
        elif may_extend and ack.snooze and ack.until > old.until:
            changes.put.append(_replacing(old, replace(ack, note=ack.note or old.note)))
    return changes


def revise(wanted: Sequence[Ack], held: Mapping[IssueKey, Ack]) -> Changes:
    """Like `add`, but also gives the note to the click that the entry shows.

    If that click covers the whole entry, the form showed its date, which may then be any other.
    """
    changes, click = Changes(), latest_click(held.values())
    for ack in wanted:
        if not (old := held.get(ack.issue)) or old.click != click:
            changes.put += add([ack], held, may_extend=True).put
            continue
        if not (ack.snooze and (ack.until > old.until or sole(held.values(), len(wanted)))):
            ack = replace(ack, snooze=old.snooze, until=old.until)
        if ack.note and old.note and ack.note.text == old.note.text:
            ack = replace(ack, note=old.note)
        changes.put.append(_replacing(old, ack))
    return changes


def sole(acks: Collection[Ack], members: int) -> Ack | None:
    """Returns the one that an entry shows, if its click covers all of the entry's members."""
    shown = latest(acks)
    return shown if shown and sum(ack.click == shown.click for ack in acks) == members else None


def undo(held: Collection[Ack], user: str, now: datetime) -> Changes:
    """Takes back the latest click alone, and restores what it had extended."""
    changes, click = Changes(), latest_click(held)
    for ack in held:
        if ack.click == click:
            changes.put.append(Undo(ack.issue, user, now))
            if earlier := _unexpired(ack.replaced, now):
                changes.put.append(earlier)
            else:
                changes.drop.append(ack)
    return changes


def _replacing(old: Ack, new: Ack) -> Ack:
    return replace(new, replaced=_unexpired(old, new.at))


def _unexpired(ack: Ack | None, now: datetime, depth: int = _MOST_UNDOS) -> Ack | None:
    if not ack or ack.until <= now or not depth:
        return None
    return replace(ack, replaced=_unexpired(ack.replaced, now, depth - 1))
