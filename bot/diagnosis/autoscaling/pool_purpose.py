"""What a NodePool is kept for, and so whether its taint is meant to keep a pod out."""

import re
from collections.abc import Sequence

from bot.diagnosis.autoscaling.node_pools import PoolFit, normalised, rules_of
from bot.fit.node_affinity import alternatives
from bot.model import Snapshot
from bot.model.memo import memoized
from bot.model.node_pools import NodePool
from bot.model.podspec import PodSpec, requests_of
from bot.model.selectors import Requirement

_ACCELERATOR = re.compile(r"gpu|nvidia|accelerator|neuron|\btpu", re.IGNORECASE)
_TYPE_LABELS = ("/instance-category", "/instance-family", "/instance-type", "/sku-family")
# AWS's g, p, inf and trn, and Azure's N.
_ACCELERATED_TYPE = re.compile(r"(?:g|p|inf|trn)(?:\d[\w-]*(?:\.\w+)?)?|N|Standard_N\w+")
_USUAL = {"linux", "amd64", "on-demand"}


def names_accelerator(words: str) -> bool:
    return bool(_ACCELERATOR.search(words))


def wants_accelerator(spec: PodSpec) -> bool:
    return any(map(names_accelerator, requests_of(spec)))


def has_accelerators(fit: PoolFit) -> bool:
    """Whether the pool shows that it is for GPUs or the like. One that does not may have them."""
    return fit.pool.name in _accelerator_pools(fit.snapshot.only(NodePool))


def pools_for_others(fits: Sequence[PoolFit]) -> set[str]:
    """The tainted pools, apart from those that the pod points to by a label or by a device."""
    tainted = [fit for fit in fits if fit.taints and not fit.is_selected]
    if not tainted:
        return set()
    spec, shared = fits[0].spec, [fit for fit in fits if not fit.taints]
    asked = [normalised(rule) for rules in alternatives(spec) for rule in rules]
    # Charts select linux and the like by habit, which points to a pool only if others lack it.
    telling = (
        {rule for fit in shared for rule in fit.conflicts if rule in asked}
        if shared
        else {rule for rule in asked if rule.operator == "In" and _USUAL.isdisjoint(rule.values)}
    )
    is_accelerated = wants_accelerator(spec)
    return {
        fit.pool.name
        for fit in tainted
        if not (is_accelerated if has_accelerators(fit) else _offers(fit, telling))
    }


def _offers(fit: PoolFit, rules: set[Requirement]) -> bool:
    """Whether the pool says that it meets one of the rules, beyond not ruling it out."""
    return not fit.conflicts and any(
        rules_of(fit.pool, rule.key)
        or any(value in found.label for found in fit.taints for value in rule.values)
        for rule in rules
    )


@memoized
def _accelerator_pools(pools: Snapshot) -> set[str]:
    return {pool.name for pool in pools.all(NodePool) if _shows_accelerators(pool)}


def _shows_accelerators(pool: NodePool) -> bool:
    template = pool.spec.template.spec
    rules = [rule for rule in template.requirements if rule.operator in {"In", "Exists", "Gt"}]
    words = [
        pool.name,
        *(found.label for found in template.taints),
        *(rule.key for rule in rules),
        *(key for key, used in pool.status.resources.items() if used),
        *(key for key, limit in pool.spec.limits.items() if limit),
    ]
    types = (rule.values for rule in rules if rule.key.endswith(_TYPE_LABELS) and rule.values)
    return any(map(names_accelerator, words)) or any(
        all(map(_ACCELERATED_TYPE.fullmatch, values)) for values in types
    )
