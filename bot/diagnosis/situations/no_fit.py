"""A pod that the fit model finds no node for."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice

from bot.diagnosis.blockers import Readings, nearest_first, read
from bot.diagnosis.blockers.group import Group, Survey
from bot.diagnosis.blockers.node_trouble import Sick
from bot.diagnosis.blockers.volumes import VolumeOutOfReach
from bot.diagnosis.case import Case, Finding
from bot.diagnosis.fixes.choose import fixes_for
from bot.diagnosis.fixes.scaling import is_mid_rollout
from bot.diagnosis.issue import BlockerReport, Cause, NodeReport
from bot.diagnosis.situations.partition import eviction
from bot.diagnosis.text import Text, counted, joined, listed, node, plain, say, sentence
from bot.fit import Blocker
from bot.fit.node_affinity import selected
from bot.fit.volume_binding import ClaimUnusable, VolumeElsewhere
from bot.fit.volume_restrictions import ClaimInUse
from bot.model.masks import union

_ENOUGH_OF_OTHERS = 140  # characters, after which further groups of nodes are only counted


def no_fit(survey: Survey, trusted: bool) -> Finding:
    case = survey.case
    absolute = [
        each for each in survey.fit.blockers if isinstance(each, ClaimUnusable | ClaimInUse)
    ]
    if absolute or not survey.meant:
        lead, text = _nowhere(survey, absolute)
        fixes = partial(fixes_for, survey, lead, trusted, ())
        return Finding(lead[0].cause, text, searched=fixes)
    lost = eviction(case, survey.meant)
    told = survey.nodes.bit(lost.node) if lost else 0
    (group, lead), *others = nearest_first(survey.groups(survey.meant & ~told or survey.meant))
    leading = () if group.mask == told and len(lead) == 1 else _leading(group, lead)
    text = joined(
        [*_aims(survey), leading, _stalled_rollout(case, lead), _elsewhere(others), _rest(survey)]
    )
    if lost:
        fixes = partial(fixes_for, survey, lead, trusted, [lost.advice])
        return Finding(
            Cause.NODE_TROUBLE, joined([lost.text, text]), searched=fixes, root=lost.root
        )
    alone = lead if len(lead) == 1 else []
    # Mending a sick node is worth a word wherever nothing else keeps the pod off it.
    sick = [each[0] for _, each in others if all(isinstance(one, Sick) for one in each)]
    mending = (
        [] if isinstance(lead[0], Sick) else [fix for each in sick[:1] for fix in each.advice()]
    )
    return Finding(
        min(lead, key=lambda each: each.cause is Cause.RESOURCES).cause,
        text,
        searched=partial(fixes_for, survey, lead, trusted, mending),
        root=next(filter(None, (each.root() for each in (*sick, *alone))), None),
    )


def _nowhere(survey: Survey, absolute: Sequence[Blocker]) -> tuple[Readings, Text]:
    """For when no node could help, or none is meant."""
    everywhere = Group(survey, survey.nodes.all)
    aiming = [each for each in survey.fit.blockers if each.aims]
    total = absolute or [each for each in aiming if each.nodes == everywhere.mask]
    lead = [read(each, everywhere) for each in total[:2]]
    if not lead:
        lead = [read(each, Group(survey, each.nodes)) for each in aiming]
        return lead, _at_odds(lead)
    parts = [text for each in lead for text in (each.headline(), *each.notes())]
    for group, readings in nearest_first(survey.groups(lead[0].nodes_once_mended))[:1]:
        if further := [each for each in readings if each.blocker not in total]:
            parts.append(say("Even then, {}.", _clause(group, further)))
    return lead, joined(parts)


def nearest_nodes(survey: Survey, most: int | None) -> list[NodeReport]:
    unmeant = survey.nodes.all & ~survey.meant
    groups = chain(*(nearest_first(survey.groups(part)) for part in (survey.meant, unmeant)))
    members = (each for group, _ in groups for each in _roomiest_first(group))
    return [_report(survey, each) for each in islice(members, most)]


def _roomiest_first(group: Group) -> Iterator[str]:
    survey, left = group.survey, group.mask
    requests = survey.pod.requests
    short = (each for each in requests if survey.scene.lacking(each, requests[each]) & left)
    scarce = next(short, "pods")
    while left:
        name = survey.scene.roomiest(left, scarce).name
        left &= ~survey.nodes.bit(name)
        yield name


def _report(survey: Survey, name: str) -> NodeReport:
    alone = Group(survey, survey.nodes.bit(name))
    reports = (
        BlockerReport(blocker.kind.value, evidence, text)
        for blocker in alone.blockers
        for evidence, text in zip(
            blocker.evidence(alone.first), read(blocker, alone).itemised(), strict=True
        )
    )
    return NodeReport(name, tuple(reports))


def _aims(survey: Survey) -> Iterator[Text]:
    """Why so few nodes count, where the pod's selector does not show it."""
    for blocker in survey.fit.blockers:
        if isinstance(blocker, VolumeElsewhere):
            yield sentence(VolumeOutOfReach(blocker, Group(survey, blocker.nodes)).whereabouts())
            return
    if survey.case.maker.kind == "DaemonSet" and survey.meant.bit_count() == 1:
        targets = (selected(pod.spec, survey.nodes) for pod in survey.case.unscheduled)
        hosts = [node(each.name) for each in survey.nodes.members(union(targets))]
        many = "The stuck pods are for {}, one each."
        yield say("This pod is for {} alone." if len(hosts) == 1 else many, listed(hosts))


def _leading(group: Group, readings: Readings) -> Text:
    opening = readings[0].headline() if len(readings) == 1 else sentence(_clause(group, readings))
    return joined([opening, *(note for each in readings for note in each.notes())])


def _clause(group: Group, readings: Readings) -> Text:
    predicates = list(dict.fromkeys(each.predicate() for each in readings))
    return say("{} {}", group.subject, listed(predicates, most=4))


def _elsewhere(others: list[tuple[Group, Readings]]) -> Text:
    shown: list[Text] = []
    for each in others:
        if len(plain(joined(shown))) < _ENOUGH_OF_OTHERS:
            shown.append(sentence(_clause(*each)))
    if hidden := sum(group.size for group, _ in others[len(shown) :]):
        shown.append(say("Other reasons rule out {}.", counted(hidden, "more node")))
    return joined(shown)


def _rest(survey: Survey) -> Text:
    rest = len(survey.nodes) - survey.meant.bit_count()
    if not rest or survey.case.maker.kind == "DaemonSet":
        return ()
    others = "The other node is" if rest == 1 else f"The other {rest:,} nodes are"
    return say("{} not meant for this pod.", others)


def _stalled_rollout(case: Case, lead: Readings) -> Text:
    rolling = case.maker.kind == "Deployment" and is_mid_rollout(case)
    if not rolling or not all(each.yields_to_new_node for each in lead):
        return ()
    return say("This is a rollout: old pods keep their places until new ones are ready.")


def _at_odds(readings: Readings) -> Text:
    clauses = [say("{} {}", each.group.subject, each.predicate()) for each in readings]
    return say("No node meets all of the pod's demands at once: {}.", joined(clauses, "; "))
