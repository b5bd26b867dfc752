from collections.abc import Iterator
from typing import ClassVar, Generic, TypeVar

from bot.diagnosis.blockers.group import Group
from bot.diagnosis.fixes.change import Remedy
from bot.diagnosis.issue import Cause, Fix, Root
from bot.diagnosis.phrases import command
from bot.diagnosis.text import Text, say, sentence
from bot.fit import Blocker
from bot.model.masks import Mask

B = TypeVar("B", bound=Blocker)


class Reading(Generic[B]):
    """How one kind of blocker is told and mended, on a group of nodes that share it."""

    cause: ClassVar[Cause]
    # Whether a new, empty node like these would be free of the blocker.
    yields_to_new_node: ClassVar[bool] = False

    def __init__(self, blocker: B, group: Group) -> None:
        self.blocker = blocker
        self.group = group
        self.survey = group.survey
        self.pod = group.survey.pod
        self.case = group.survey.case
        self.snapshot = group.survey.case.snapshot

    @property
    def distance(self) -> float:
        """How far the blocker puts a node from taking the pod. The nearest nodes lead."""
        return 1

    @property
    def nodes_once_mended(self) -> Mask:
        """For a blocker that is on every node: those that would be meant without it."""
        return self.survey.meant

    @property
    def advice_leads(self) -> bool:
        """Whether the advice is better than any fix that could be proven."""
        return False

    def predicate(self) -> Text:
        """What follows the nodes' names, as in "is cordoned"."""
        raise NotImplementedError

    def itemised(self) -> list[Text]:
        """For a group of one node: a predicate for each entry of the blocker's evidence."""
        return [self.predicate()]

    def headline(self) -> Text:
        """The opening sentence, when this is the only blocker."""
        return sentence(say("{} {}", self.group.subject, self.predicate()))

    def notes(self) -> Iterator[Text]:
        """Further sentences, given only for the nodes that lead."""
        return iter(())

    def remedies(self) -> Iterator[Remedy]:
        return iter(())

    def advice(self) -> Iterator[Fix]:
        """What may help, but cannot be proven."""
        return iter(())

    def root(self) -> Root | None:
        return None

    def kubectl(self, *words: str) -> Text:
        return command(self.snapshot, "kubectl", *words)
