"""Seeded cases as plain manifests: a healthy cluster, and one or two slips in it."""

import random
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, repeat
from typing import NamedTuple

from tests.conformance.judge.fields import fields_of
from tests.conformance.judge.healthy import healthy_cluster, healthy_team
from tests.conformance.judge.intent import is_partitioned, pod_spec_of
from tests.conformance.judge.operators import OPERATORS

SEEDS_PER_CLUSTER = 10
_ROLLS_OUT = {"Deployment", "StatefulSet", "DaemonSet"}


class Slip(NamedTuple):
    operator: str
    role: str
    kind: str  # of the object that holds the field
    name: str
    meant: object
    written: object

    def __str__(self):
        return f"{self.operator} in {self.role}: {self.meant} -> {self.written}"


@dataclass
class Case:
    """Ten seeds in a row have the same `cluster`, and each its own namespace in it."""

    seed: int
    cluster: list  # nodes, classes and kube-system
    surroundings: list  # the rest of the namespace, healthy
    meant: dict  # the workload, healthy
    owned: list  # objects that have the workload as their owner
    previous: dict | None  # the revision that runs, if this is a rollout
    broken: dict = field(init=False)  # the workload as it was applied
    broken_surroundings: list = field(init=False)
    slips: list = field(default_factory=list)

    @property
    def name(self):
        return self.meant["metadata"]["name"]

    @property
    def namespace(self):
        return self.meant["metadata"]["namespace"]

    @property
    def kind(self):
        return self.meant["kind"]

    @cached_property
    def names(self):
        """Every name, label key and label value that a slip could be taken for."""
        found = set()
        for made in (*self.cluster, *self.surroundings, self.meant):
            labels = made["metadata"].get("labels", {})
            taints = made.get("spec", {}).get("taints", ())
            found |= {made["metadata"]["name"], *labels, *labels.values()}
            found |= {taint[part] for taint in taints for part in ("key", "value")}
        return found

    def has_slip_in(self, made):
        place = made["kind"], made["metadata"]["name"]
        return any((slip.kind, slip.name) == place for slip in self.slips)

    def __str__(self):
        stage = "in a rollout" if self.previous else "new"
        return f"{self.kind} {self.namespace}/{self.name}, {stage}; " + "; ".join(
            map(str, self.slips)
        )


def generate(seed, operators=OPERATORS):
    cluster = healthy_cluster(random.Random(f"cluster {seed // SEEDS_PER_CLUSTER}"))
    rng = random.Random(f"case {seed}")
    # Drawing the first operator before the workload gives each an equal share of the cases.
    first = rng.choice(operators)
    for allowed in chain([[first]] * 50, repeat(operators)):
        team = healthy_team(rng, cluster, seed)
        is_canary = is_partitioned(team.workload)  # Only a rollout has use for a partition.
        in_rollout = team.workload["kind"] in _ROLLS_OUT and (is_canary or rng.random() < 0.45)
        case = Case(seed, cluster.manifests, *team, _older(team.workload) if in_rollout else None)
        case.broken, case.broken_surroundings = deepcopy((case.meant, case.surroundings))
        fields = [*fields_of(case.broken, case.broken_surroundings, case.cluster, in_rollout)]
        _break_one(rng, case, fields, allowed)
        if case.slips:
            break
    if rng.random() < 0.35:
        group = case.slips[0].role.split()[0]
        _break_one(rng, case, [one for one in fields if one.role.split()[0] != group], operators)
    return case


def _older(workload):
    older = deepcopy(workload)
    container = pod_spec_of(older)["containers"][0]
    container["image"] = container["image"].replace(":2.0", ":1.9")
    return older


def _break_one(rng, case, fields, operators):
    for operator in rng.sample(operators, len(operators)):
        for one in rng.sample(fields, len(fields)):
            if (wrong := operator(rng, one, case)) is not None:
                place = one.manifest["kind"], one.manifest["metadata"]["name"]
                case.slips.append(Slip(operator.__name__, one.role, *place, one.value, wrong))
                one.set(wrong)
                return
