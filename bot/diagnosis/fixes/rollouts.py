"""Plays out in a scene what each kind of controller would do after a change."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from math import ceil, floor

from msgspec.structs import replace

from bot.diagnosis.case import Case
from bot.diagnosis.fixes.admission import quota_allows, quota_usage, reborn
from bot.fit import Scene
from bot.fit.placement import place
from bot.model.pods import Pod
from bot.model.podspec import PodSpec
from bot.model.workloads import Controller, Deployment, RollingUpdate


@dataclass(frozen=True)
class Rollout:
    case: Case
    scene: Scene
    seed: int
    edit: Callable[[PodSpec], PodSpec] | None
    max_unavailable: int | None = None

    def play(self) -> list[Pod]:
        """Returns the pods that are left without a node."""
        controller = self.case.controller
        if isinstance(controller, Deployment) and not controller.spec.paused:
            return self._deployment(controller)
        stuck = [*map(self._renewed, self.case.unscheduled), *self._unborn()]
        if self.edit is None:
            return self._place(stuck)
        if self.case.maker.kind in {"Job", "CronJob"}:
            # A Job is made anew, so those of its pods that had a node start over too.
            owners = {pod.owner for pod in self.case.unscheduled}
            restarted = [pod for pod in self.case.placed if pod.owner in owners]
            for pod in restarted:
                self.scene.remove(pod)
            return self._place([*stuck, *map(self._renewed, restarted)])
        left = self._place(stuck)
        if controller and controller.kind == "StatefulSet" and rolls_by_itself(controller):
            for pod in reversed(self.case.placed):
                if not left:
                    self.scene.remove(pod)
                    left = self._place([self._renewed(pod)])
        return left

    def _deployment(self, deployment: Controller) -> list[Pod]:
        """Mirrors controller/deployment/rolling.go, 1.34: surge, then retire what can be spared."""
        case, wanted = self.case, deployment.desired
        model = case.unscheduled[-1]

        def is_old(pod: Pod) -> bool:
            return self.edit is not None or pod.owner != model.owner

        waiting = [pod for pod in case.unscheduled if not is_old(pod)]
        placed = sum(not is_old(pod) for pod in case.placed)
        # The controller retires pods without a node first, then unready ones, then the newest.
        old = [pod for pod in case.unscheduled + case.placed[::-1] if is_old(pod)]
        if self.seed % 2:
            old.reverse()
        old.sort(key=lambda pod: (bool(pod.node_name), pod.ready))
        surge, unavailable = self._budget(deployment)
        successor = self._renewed(model)
        names = (f"{model.name}-{number}" for number in count())
        used: Counter[str] = Counter()
        while True:
            before = placed, len(waiting), len(old)
            new = placed + len(waiting)
            for _ in range(min(wanted - new, wanted + surge - new - len(old))):
                if quota_allows(case, used, successor.spec):
                    used.update(quota_usage(successor.spec))
                    waiting.append(replace(successor, name=next(names)))
            left = self._place(waiting)
            placed, waiting = placed + len(waiting) - len(left), left
            spare = len(old) + placed - (wanted - unavailable)
            for pod in old[: max(0, spare)]:
                old.remove(pod)
                used.subtract(quota_usage(pod.spec))
                if pod.node_name:
                    self.scene.remove(pod)
            if placed >= wanted and not waiting:
                return []
            if before == (placed, len(waiting), len(old)):
                return waiting or [successor]

    def _budget(self, deployment: Controller) -> tuple[int, int]:
        wanted = deployment.desired
        if deployment.spec.strategy.type == "Recreate":
            return 0, wanted
        surge, unavailable = rolling_budget(deployment)
        return surge, unavailable if self.max_unavailable is None else self.max_unavailable

    def _unborn(self) -> list[Pod]:
        """The replicas that a StatefulSet makes only once the stuck one runs."""
        controller = self.case.controller
        if not controller or controller.kind != "StatefulSet":
            return []
        model = self._renewed(self.case.unscheduled[-1])
        own = {each.name for each in controller.spec.volume_claim_templates}
        shared = tuple(volume for volume in model.spec.volumes if volume.name not in own)
        model = model.with_spec(replace(model.spec, volumes=shared))
        missing = controller.desired - len(self.case.pods)
        return [replace(model, name=f"{model.name}-{number}") for number in range(missing)]

    def _renewed(self, pod: Pod) -> Pod:
        return pod if self.edit is None else reborn(pod, self.edit(pod.spec))

    def _place(self, pods: list[Pod]) -> list[Pod]:
        return place(pods, self.scene, self.seed)


def rolling_budget(deployment: Controller) -> tuple[int, int]:
    """How many pods a rollout may add, and how many it may do without."""
    rolling = deployment.spec.strategy.rolling_update or RollingUpdate()

    def pods(setting: int | str, rounded: Callable[[float], int]) -> int:
        if isinstance(setting, str) and setting.endswith("%"):
            return rounded(int(setting[:-1]) * deployment.desired / 100)
        return int(setting)

    surge, unavailable = pods(rolling.max_surge, ceil), pods(rolling.max_unavailable, floor)
    return surge, unavailable if surge or unavailable else 1


def rolls_by_itself(controller: Controller) -> bool:
    return controller.spec.update_strategy.type == "RollingUpdate"
