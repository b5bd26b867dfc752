"""Finds the objects that a fix deleted, itself or through the garbage collector."""

import re

# Their controller deletes these and makes others whenever it rolls out or scales.
_REPLACEABLE = {"Pod", "ReplicaSet", "ControllerRevision", "ResourceClaim"}


def gone(before, after):
    """Both are lists of objects. One that has lost all its owners is as good as collected."""
    left = {_uid(made): made for made in after if "deletionTimestamp" not in made["metadata"]}
    known = {_uid(made) for made in before}

    def is_gone(uid):
        if uid not in left:
            return uid in known
        owners = _owners(left[uid])
        return bool(owners) and all(is_gone(owner["uid"]) for owner in owners)

    return [
        made
        for made in before
        if "deletionTimestamp" not in made["metadata"] and is_gone(_uid(made))
    ]


def unnamed_deletions(before, after, text):
    """Each object that is gone though the text does not name it, as kind/name."""
    by_uid = {_uid(made): made for made in before}
    words = {word.rstrip(".") for word in re.findall(r"[\w.-]+", text)}

    def is_replaceable(made):
        controller = next((owner for owner in _owners(made) if owner.get("controller")), None)
        if not controller or made["kind"] in _REPLACEABLE:
            return bool(controller)
        volumes = by_uid.get(controller["uid"], {}).get("spec", {}).get("volumes", ())
        ephemeral = {f"{controller['name']}-{one['name']}" for one in volumes if "ephemeral" in one}
        return made["kind"] == "PersistentVolumeClaim" and made["metadata"]["name"] in ephemeral

    return [
        f"{made['kind']}/{made['metadata']['name']}"
        for made in gone(before, after)
        if made["metadata"]["name"] not in words and not is_replaceable(made)
    ]


def _uid(made):
    return made["metadata"]["uid"]


def _owners(made):
    return made["metadata"].get("ownerReferences", ())
