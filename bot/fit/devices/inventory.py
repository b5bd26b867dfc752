"""The devices that drivers publish. A set of them is an integer, one bit per device."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from bot.fit.devices.outcome import Outcome
from bot.model import Snapshot
from bot.model.devices import Attribute, Capacity, Device, ResourceClaim, ResourceSlice
from bot.model.memo import Memo, memoized
from bot.model.node_masks import grouped, lowest, union
from bot.model.selectors import NodeSelector

Devices = int
Trait = Attribute | Capacity

_MOST_MEMO_ENTRIES = 500
# With these, an expression can read an attribute without spelling its name.
_INDIRECT = re.compile(r"\b(?:all|exists|exists_one|map|filter|size)\s*\(|\[\??\s*[^\"'\s?]|[+\\]")


class Entry(NamedTuple):
    driver: str
    pool: str
    device: Device

    @property
    def traits(self) -> dict[str, Trait]:
        """The attributes and capacities, by their names with a domain."""
        named: dict[str, Trait] = {**self.device.attributes, **self.device.capacity}
        return {k if "/" in k else f"{self.driver}/{k}": trait for k, trait in named.items()}


class Inventory:
    def __init__(self, slices: Iterable[ResourceSlice]) -> None:
        self.entries: list[Entry] = []
        self.on_node: dict[str, Devices] = {}
        self.attached: dict[NodeSelector | None, Devices] = {}  # None is every node
        self.incomplete: Devices = 0  # in a pool that lacks some of its slices
        self.unmodelled: Devices = 0
        self.memo: Memo = {}
        # By namespace: its claims when last read, which one holds each device, and those devices.
        self.claims: dict[str, tuple[object, dict[int, ResourceClaim], Devices]] = {}
        self.index: dict[tuple[str, str, str], int] = {}
        specs = [found.spec for found in slices]
        newest = {
            (spec.driver, spec.pool.name): spec.pool.generation
            for spec in sorted(specs, key=lambda spec: spec.pool.generation)
        }
        specs = [s for s in specs if s.pool.generation == newest[s.driver, s.pool.name]]
        present = Counter((spec.driver, spec.pool.name) for spec in specs)
        for spec in specs:
            first = len(self.entries)
            for number, device in enumerate(spec.devices or (), first):
                self.entries.append(Entry(spec.driver, spec.pool.name, device))
                twin = self.index.setdefault((spec.driver, spec.pool.name, device.name), number)
                if twin != number or spec.per_device_node_selection or _is_special(device):
                    self.unmodelled |= 1 << number | 1 << twin
            own = (1 << len(self.entries)) - (1 << first)
            if spec.node_name:
                self.on_node[spec.node_name] = self.on_node.get(spec.node_name, 0) | own
            else:
                self.attached[spec.node_selector] = self.attached.get(spec.node_selector, 0) | own
            if present[spec.driver, spec.pool.name] != spec.pool.resource_slice_count:
                self.incomplete |= own
        self.all: Devices = (1 << len(self.entries)) - 1
        self.local = union(self.on_node.values())

    def members(self, devices: Devices) -> Iterator[Entry]:
        return (self.entries[bit.bit_length() - 1] for bit in bits(devices))

    @memoized
    def outcomes(self, expression: str) -> Mapping[Outcome, Devices]:
        """Devices that are alike in all that the expression names are evaluated once."""
        from bot.fit.devices.cel import evaluate

        found = dict.fromkeys(Outcome, 0)
        for (driver, traits), devices in self._alike_in(self.names_in(expression)).items():
            found[evaluate(expression, driver, dict(traits))] |= devices
        return found

    def names_in(self, expression: str) -> tuple[str, ...]:
        """The attributes and capacities that an expression may read."""
        words = None if _INDIRECT.search(expression) else set(re.findall(r"\w+", expression))
        return tuple(n for n in self.names() if words is None or n.partition("/")[2] in words)

    @memoized
    def names(self) -> list[str]:
        return sorted(set().union(*self._traits()))

    @memoized
    def by_value(self, name: str) -> Mapping[Trait | None, Devices]:
        return grouped([traits.get(name) for traits in self._traits()])

    def value_of(self, device: Devices, name: str) -> Trait | None:
        return self._traits()[device.bit_length() - 1].get(name)

    @memoized
    def _traits(self) -> list[dict[str, Trait]]:
        return [entry.traits for entry in self.entries]

    @memoized
    def _alike_in(
        self, names: tuple[str, ...]
    ) -> Mapping[tuple[str, tuple[tuple[str, Trait], ...]], Devices]:
        return grouped(
            [
                (entry.driver, tuple((name, traits[name]) for name in names if name in traits))
                for entry, traits in zip(self.entries, self._traits(), strict=True)
            ]
        )


@memoized
def inventory_of(snapshot: Snapshot) -> Inventory:
    inventory = _inventory(snapshot.only(ResourceSlice))
    if len(inventory.memo) > _MOST_MEMO_ENTRIES:  # It may last for months.
        inventory.memo = {}
    return inventory


@memoized
def _inventory(slices: Snapshot) -> Inventory:
    return Inventory(slices.all(ResourceSlice))


def bits(devices: Devices) -> Iterator[Devices]:
    while devices:
        yield (bit := lowest(devices))
        devices ^= bit


def _is_special(device: Device) -> bool:
    shared = device.consumes_counters or device.allow_multiple_allocations
    return bool(shared or device.taints or device.binding_conditions)
