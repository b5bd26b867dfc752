"""A next step that cannot be simulated."""

from dataclasses import dataclass

from bot.diagnosis.issue import FixKind, FixOwner, Tier
from bot.diagnosis.text import Text, say
from bot.model.base import Object

COST_OF_NODES = say("Nodes cost money, and the cloud must have them to give.")


@dataclass(frozen=True)
class Advice:
    kinds: tuple[FixKind, ...]
    summary: Text
    owner: FixOwner
    commands: tuple[Text, ...] = ()
    risk: Text = ()
    tier: Tier | None = None  # where it differs from the usual tier of its first kind
    edits: Object | None = None  # what it changes, which Helm or a GitOps tool may manage


def advice(
    kind: FixKind,
    summary: Text,
    owner: FixOwner,
    *commands: Text,
    risk: Text = (),
    tier: Tier | None = None,
    edits: Object | None = None,
) -> Advice:
    return Advice((kind,), summary, owner, commands, risk, tier, edits)
