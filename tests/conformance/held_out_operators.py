"""Operators that the judge adds with --held-out. Do not read or run them while developing."""

import re

from tests.conformance.judge.fields import LABEL, TOLERATIONS
from tests.conformance.judge.operators import respelling


@respelling
def change_separator(rng, name):
    prefix, slash, word = name.rpartition("/")
    return prefix + slash + re.sub(r"[-_.]", rng.choice(["_", ".", "-", ""]), word)


@respelling
def add_suffix(rng, name):
    return name + rng.choice(["s", "-old", "-prod"])


def leave_out_domain(rng, field, case):
    if field.holds != LABEL or field.role == "resources name" or "/" not in field.value:
        return None
    word = field.value.rpartition("/")[2]
    return None if word in case.names else word


def tolerate_another_effect(rng, field, case):
    if field.holds != TOLERATIONS:
        return None
    effect = rng.choice(["NoExecute", "PreferNoSchedule"])
    return [toleration | {"effect": effect} for toleration in field.value]


HELD_OUT = [change_separator, add_suffix, leave_out_domain, tolerate_another_effect]
