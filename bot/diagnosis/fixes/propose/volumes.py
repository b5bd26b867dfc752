"""Fixes for claims and volumes."""

from collections.abc import Iterator
from functools import partial

from bot.diagnosis.advice import Advice, advice
from bot.diagnosis.causes.local_volumes import sole_host
from bot.diagnosis.causes.unbound_claims import provisioner_step
from bot.diagnosis.causes.volumes import (
    AttachLimitReached,
    NoVolumeToBind,
    ReadWriteOncePodConflict,
    StorageFull,
    StrandedClaim,
    UnusableClaim,
    VolumeNodeConflict,
    is_from_template,
)
from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.fixes.candidate import Candidate, Change, Rank
from bot.diagnosis.fixes.managed_by import has_operator
from bot.diagnosis.issue import FixKind, FixOwner, Tier
from bot.diagnosis.phrases import pod_name, requirements
from bot.diagnosis.shell import delete_pending, if_unchanged, in_turn, kubectl, patch_json
from bot.diagnosis.text import amount, listed, name, node, say, sentence
from bot.fit.claims import volume_of
from bot.fit.volume_binding import ClaimProblem
from bot.model.edits import Edit
from bot.model.storage import Claim, PersistentVolume

_SELECTED_NODE = "volume.kubernetes.io/selected-node"


def repair_claim(cause: UnusableClaim) -> Iterator[Advice | Candidate]:
    if cause.claim and cause.classes_for_no_default:
        yield from _name_a_class(cause, cause.claim)
        return
    if cause.why:
        yield cause.why.advice
        return
    problem = cause.blocker.problem
    if (
        problem is ClaimProblem.UNBOUND
        and cause.claim
        and (log := provisioner_step(cause.snapshot, cause.claim))
    ):
        yield log
        return
    is_remade = is_from_template(cause.context, cause.pod, cause.blocker.name)
    volume = volume_of(cause.claim, cause.snapshot) if cause.claim else None
    if problem is ClaimProblem.MISSING and is_remade:
        yield _remake_claim(cause)
        return
    if (
        problem is ClaimProblem.DELETING
        and volume
        and volume.spec.persistent_volume_reclaim_policy == "Delete"
    ):
        yield from _keep_or_lose_volume(cause, volume)
        return
    claim = name(cause.blocker.name)
    summary, owner = {
        ClaimProblem.MISSING: (
            "Create the claim {}, or correct its name in the pod.",
            FixOwner.TEAM,
        ),
        ClaimProblem.DELETING: (
            "Stop the pods that still use {}, let it go, then create it again.",
            FixOwner.TEAM,
        ),
        ClaimProblem.VOLUME_LOST: (
            "Restore the volume of {}, or make a new claim.",
            FixOwner.ADMIN,
        ),
        ClaimProblem.CLASS_MISSING: (
            "Have the class of {} created, or make the claim anew with one that exists.",
            FixOwner.TEAM,
        ),
        ClaimProblem.UNBOUND: ("Find why {} is given no volume.", FixOwner.ADMIN),
    }[problem]
    if problem is ClaimProblem.CLASS_MISSING and is_remade:
        summary = (
            "Correct the class in volumeClaimTemplates, then delete {} and the StatefulSet "
            "(with --cascade=orphan), and apply it again: neither can be edited."
        )
    if cause.is_temporary:
        summary, owner = (
            "Kubernetes makes {} itself. If it stays so, see the events.",
            FixOwner.TEAM,
        )
    describe = kubectl(
        cause.snapshot, "-n", cause.pod.namespace, "describe", "pvc", cause.blocker.name
    )
    yield advice(
        FixKind.CORRECT_SPEC, say(summary, claim), owner, *([describe] if cause.claim else [])
    )


def provide_node(cause: VolumeNodeConflict) -> Iterator[Advice]:
    host = sole_host(cause.blocker.place)
    if host and cause.has_node:
        summary = say(
            "Let the pod run on {}, which has the volume of {}: change its other rules or volumes.",
            node(host),
            name(cause.blocker.claim.name),
        )
        yield advice(FixKind.CORRECT_SPEC, summary, FixOwner.TEAM)
    elif host:
        summary = say(
            "Bring {} back under that name, which keeps the data. If its disk is now in another "
            "node, re-create the PersistentVolume for that node.",
            node(host),
        )
        yield advice(FixKind.REPAIR_NODE, summary, FixOwner.ADMIN)
    elif apart := cause.claims_apart:
        summary = say(
            "No node can reach both {}: restore a snapshot of one beside the other, as a new "
            "claim for the pod.",
            listed([*map(name, apart)]),
        )
        yield advice(FixKind.PROVIDE_VOLUME, summary, FixOwner.TEAM, tier=Tier.CORRECT)
    elif cause.blocker.place:
        where = requirements(cause.blocker.place)
        too = " that meets the pod's other rules too" if cause.has_node else ""
        yield advice(
            FixKind.ADD_NODES,
            say("Provide a node {}{}: a volume cannot move.", where, too),
            FixOwner.ADMIN,
        )


def give_up_volume(context: WorkloadContext, stranded: StrandedClaim) -> Iterator[Advice]:
    pod, claims, host = stranded
    delete = partial(kubectl, context.snapshot, "-n", pod.namespace, "delete")
    is_remade = all(is_from_template(context, pod, claim) for claim in claims)
    # Run again, it would delete the new claims.
    unchanged = if_unchanged(context.snapshot, "pod", pod.key, pod.uid)
    commands = [in_turn(unchanged, delete("pvc", *claims, "--wait=false"), delete("pod", pod.name))]
    noun, each = ("claim", "it") if len(claims) == 1 else ("claims", "them")
    if is_remade:
        then = say("the pod, so that they are made anew")
    elif has_operator(context):
        then = say("replace the member, in the way that its operator documents")
    else:
        then = say("create {} anew", each)
    yield advice(
        FixKind.RECREATE_VOLUME,
        say(
            "If {} is gone for good, delete the {} {} and {}.",
            node(host),
            noun,
            listed([*map(name, claims)], len(claims)),
            then,
        ),
        FixOwner.TEAM,
        *(commands if is_remade else ()),
        risk=say("The new volume is empty: the data is lost, unless a backup or a replica has it."),
    )


def provide_volume(cause: NoVolumeToBind) -> Iterator[Advice]:
    if cause.why:
        yield cause.why.advice
    claim, storage_class = cause.blocker.claim, cause.blocker.storage_class
    if cause.lost_node:
        words = ("-n", claim.namespace, "annotate", "pvc", claim.name, f"{_SELECTED_NODE}-")
        step = say(
            "Take the annotation {} off the claim {}, which is still empty, so that a node "
            "is chosen anew.",
            name(_SELECTED_NODE),
            name(claim.name),
        )
        yield advice(FixKind.CORRECT_SPEC, step, FixOwner.TEAM, kubectl(cause.snapshot, *words))
        return
    summary = (
        "Provide a node in a zone that the StorageClass {} allows."
        if storage_class.provisions
        else "Create a PersistentVolume of the class {}, which makes none by itself."
    )
    yield advice(FixKind.PROVIDE_VOLUME, say(summary, name(storage_class.name)), FixOwner.ADMIN)


def provide_storage(cause: StorageFull) -> Iterator[Advice]:
    claim, (most, where) = cause.blocker.claim, cause.most
    summary = say(
        "Add or free storage in the class {}, so that {} is left in one place{}.",
        name(claim.class_name),
        amount("storage", claim.size),
        "" if where else ", and check that its driver runs there",
    )
    listing = kubectl(cause.snapshot, "get", "csistoragecapacities", "-A", "-o", "wide")
    yield advice(FixKind.PROVIDE_VOLUME, summary, FixOwner.ADMIN, listing)
    if most:
        yield advice(
            FixKind.LOWER_REQUEST,
            say("Create {} again with at most {}.", name(claim.name), amount("storage", most)),
            FixOwner.TEAM,
            risk=say("The volume may fill up."),
            tier=Tier.CONCEDE if most * 5 >= claim.size * 4 else Tier.DRASTIC,
        )


def stop_other_pod(cause: ReadWriteOncePodConflict) -> Iterator[Advice]:
    if any(pod.key == cause.blocker.holder.key for pod in cause.context.placed):
        # Its controller would replace a stopped replica, so one pod would be stuck as before.
        summary = say("Give each pod a claim of its own, as a StatefulSet's template does.")
        yield advice(FixKind.PROVIDE_VOLUME, summary, FixOwner.TEAM)
        return
    holder = pod_name(cause.blocker.holder, cause.pod.namespace)
    yield advice(
        FixKind.FREE_HOLDER,
        say("Stop {}, or give each pod a claim of its own.", holder),
        FixOwner.TEAM,
    )


def free_attachments(cause: AttachLimitReached) -> Iterator[Advice]:
    yield advice(
        FixKind.ADD_NODES,
        say("Add a node, or move pods that have volumes elsewhere."),
        FixOwner.ADMIN,
    )


def _remake_claim(cause: UnusableClaim) -> Advice:
    # Newer controllers make a Pending pod's claims again, and older ones only a new pod's.
    pod = cause.pod
    return advice(
        FixKind.DELETE_STALE_POD,
        say(
            "Delete {}, so that its StatefulSet makes it anew with the claim {}.",
            pod_name(pod, pod.namespace),
            name(cause.blocker.name),
        ),
        FixOwner.TEAM,
        delete_pending(cause.snapshot, [pod]),
        risk=say("The new claim starts empty. To use a volume that was kept, create it by hand."),
    )


def _keep_or_lose_volume(cause: UnusableClaim, volume: PersistentVolume) -> Iterator[Advice]:
    claim = cause.blocker.name
    retain = patch_json({"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    yield advice(
        FixKind.PROVIDE_VOLUME,
        say(
            "Keep the volume {} before any pod is stopped: it is set to be deleted with {}.",
            name(volume.name),
            name(claim),
        ),
        FixOwner.ADMIN,
        kubectl(cause.snapshot, "patch", "pv", volume.name, "-p", retain),
        tier=Tier.RESTORE,
    )
    yield advice(
        FixKind.RECREATE_VOLUME,
        say("Stop the pods that still use {}, let it go, then create it again.", name(claim)),
        FixOwner.TEAM,
        kubectl(cause.snapshot, "-n", cause.pod.namespace, "describe", "pvc", claim),
        risk=say("Unless the volume was kept first, its data is deleted."),
    )


def _name_a_class(cause: UnusableClaim, claim: Claim) -> Iterator[Advice | Candidate]:
    classes = cause.classes_for_no_default
    options = listed([*map(name, classes)], last="or")
    phrase = say(
        "give the claim {} the class {}, here and in its manifest", name(claim.name), options
    )
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    patch = "patch", "storageclass", classes[0], "-p", patch_json({"metadata": default})
    if len(classes) == 1:
        edit = Edit(claim, {("spec", "storageClassName"): classes[0]})
        yield Candidate.single(
            FixKind.CORRECT_SPEC, Rank.TYPO, claim.name, Change(phrase, (), edits=(edit,))
        )
    else:  # There is a choice to make first.
        yield advice(FixKind.CORRECT_SPEC, sentence(phrase), FixOwner.TEAM)
    yield advice(
        FixKind.PROVIDE_VOLUME,
        say("Make {} the cluster's default StorageClass.", options),
        FixOwner.ADMIN,
        *[kubectl(cause.snapshot, *patch)] * (len(classes) == 1),
        risk=say("Every claim that names no class then gets a volume of this one."),
    )
