"""The parts of the config file that are more than one value."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

from bot.config import values
from bot.config.values import Listed, hint
from bot.diagnosis import Severity
from bot.tracking.access import Scope


def field_name(key: object) -> str:
    return str(key).strip().lower().replace("-", "_").removeprefix("pending_bot_")


def known_keys(given: Any, names: list[str]) -> Any:
    """Returns the mapping with normalised keys and no empty values. Rejects unknown keys."""
    if not isinstance(given, dict):
        return given
    found = {}
    for key, value in given.items():
        if (name := field_name(key)) not in names:
            raise ValueError(f"There is no key {key!r}. {hint(name, names)}")
        if value is None and name in {"channel", "channels"}:
            raise ValueError(
                f"The key {key!r} is empty. Put a #name in quotes: # starts a comment."
            )
        if value is None and name in {"access", "clusters", "labels", "namespaces"}:
            # Reading this as "no limit" would show people more than was meant.
            raise ValueError(f"The key {key!r} is empty. Fill it in, or take it out.")
        if value not in (None, ""):
            found[name] = value
    return found


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        return known_keys(given, [*cls.model_fields])


class _Scoped(_Section):
    namespaces: Annotated[tuple[values.LowerWord, ...], Listed] = ()
    labels: dict[values.Word, values.LabelValue] = {}
    clusters: Annotated[tuple[values.LowerWord, ...], Listed] = ()

    @property
    def scope(self) -> Scope:
        return Scope(self.namespaces, self.labels, self.clusters)


class RouteSection(_Scoped):
    channel: values.Channel
    schedule: values.Schedule | None = None
    grace: values.Duration | None = None
    mention: values.Mention = ""
    mention_severity: values.SeverityName = Severity.INFO
    severity: Annotated[frozenset[values.SeverityName], Listed] = frozenset()
    causes: Annotated[frozenset[values.CauseName], Listed] = frozenset()
    owner: values.Owner | None = None
    report: values.Weekly = ""


class AccessSection(_Scoped):
    channels: Annotated[frozenset[values.Channel], Listed] = frozenset()
    users: Annotated[frozenset[values.User], Listed] = frozenset()

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
        if not (self.channels or self.users):
            raise ValueError("It admits nobody. Add channels or users; the user '*' is everyone.")
        if self.scope == Scope():
            raise ValueError("It shows nothing. Add namespaces ('*' is all), labels or clusters.")
        return self


class ClusterSection(_Section):
    name: values.ClusterName
    context: values.Word | None = None  # None is the cluster that the bot runs in.
    kubectl_context: values.Word = ""  # as people's own kubeconfigs name it
    namespaces: Annotated[tuple[values.LowerWord, ...], Listed] = ()


class LabelSection(_Section):
    present: Annotated[tuple[values.Word, ...], Listed] = ()
    absent: Annotated[tuple[values.Word, ...], Listed] = ()

    @model_validator(mode="after")
    def _check_consistent(self) -> Self:
        for label in self.present:
            if {label, label.partition("=")[0]} & set(self.absent):
                raise ValueError(f"The label {label} is both present and absent. Keep one.")
        return self
