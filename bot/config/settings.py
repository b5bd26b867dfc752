"""Every setting and its default."""

from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from bot.config import values
from bot.config.sections import AccessSection, ClusterSection, LabelSection, RouteSection
from bot.config.values import Listed, hint
from bot.diagnosis import Policy, Severity
from bot.fit.node_label import LabelRule
from bot.tracking.access import AccessPolicy, AccessRule, Viewer
from bot.tracking.lifecycle import Delays
from bot.tracking.routing import IssueFilter, Route, Router

PREFIX = "PENDING_BOT_"
_PORT = 8080


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_ignore_empty=True,
        enable_decoding=False,
        validate_default=False,
        frozen=True,
    )

    # An alias is a variable's whole name, without the prefix.
    slack_bot_token: values.Secret | None = Field(None, alias="slack_bot_token")
    slack_app_token: values.Secret | None = Field(None, alias="slack_app_token")
    slack_signing_secret: values.Secret | None = Field(None, alias="slack_signing_secret")
    slack_api_url: values.Url = Field("https://slack.com/api/", alias="slack_api_url")
    kubeconfig: str | None = Field(None, alias="kubeconfig")

    cluster_name: values.Word = ""
    kubectl_context: values.Word = ""
    namespaces: Annotated[tuple[values.LowerWord, ...], Listed] = ()
    clusters: tuple[ClusterSection, ...] = ()

    channel: values.Channel = ""
    mention: values.Mention = ""
    mention_severity: values.SeverityName = Severity.INFO
    report: values.Weekly = ""
    schedule: values.Schedule = timedelta(minutes=5)
    timezone: values.Timezone = "UTC"
    grace: values.Duration = timedelta(minutes=5)
    routes: tuple[RouteSection, ...] = ()

    remind: values.Duration = Delays.remind
    ack_lifetime: values.Interval = Delays.ack
    resolve_delay: values.Duration = Delays.resolve
    scale_up_patience: values.Duration = Delays.scale_up
    queue_patience: values.Duration = Delays.queue
    blind_delay: values.Duration = Delays.blind
    refresh: values.Interval = timedelta(seconds=5)
    watch_silence: values.Interval = timedelta(seconds=75)
    socket_silence: values.Interval = timedelta(seconds=20)

    access: tuple[AccessSection, ...] = ()
    hide_nodes: values.Switch = False

    excluded_namespaces: Annotated[tuple[values.LowerWord, ...], Listed] = ()
    disabled_fixes: Annotated[frozenset[values.FixName], Listed] = frozenset()
    taint_advice: dict[values.Word, str] = {}
    scheduler_labels: dict[values.Word, LabelSection] = {}

    state: values.Word = ""
    state_namespace: values.LowerWord = ""
    host: values.Word = "127.0.0.1"  # The metrics name namespaces.
    port: int = Field(_PORT, ge=0, le=65535)
    log_level: values.LogLevel = "INFO"

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings  # The environment wins over the file.

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, port: Any) -> Any:
        """Kubernetes sets PENDING_BOT_PORT=tcp://… wherever a Service is named pending-bot."""
        return _PORT if str(port).startswith("tcp://") else port

    @model_validator(mode="after")
    def _check_cluster_names(self) -> Self:
        names = [cluster.name.lower() for cluster in self.clusters] or [self.cluster_name.lower()]
        contexts = {cluster.context for cluster in self.clusters}
        if len(set(names)) < len(names) or len(contexts) < len(self.clusters):
            raise ValueError("Under clusters, two share a name or a context. Give each its own.")
        if self.clusters and self.kubectl_context:
            raise ValueError("With clusters, give each of them its own kubectl_context.")
        for key, sections in (("routes", self.routes), ("access", self.access)):
            for name in {name for section in sections for name in section.clusters} - set(names):
                remedy = hint(name, names) if any(names) else "Set cluster_name, or list clusters."
                raise ValueError(f"Under {key}, no cluster is named {name!r}. {remedy}")
        return self

    @model_validator(mode="after")
    def _check_digests_can_be_seen(self) -> Self:
        router = self.router
        for channel in filter(None, (route.channel for route in router.all)):
            viewer = Viewer(frozenset({channel}))
            if self.access and not any(rule.admits(viewer) for rule in router.access.rules):
                raise ValueError(
                    f"No rule under access names {channel}, so its digests would be empty. "
                    "Add it to a rule's channels, written in the same way."
                )
        return self

    @property
    def state_in_cluster(self) -> bool:
        return self.state.lower() == "cluster"

    @property
    def policy(self) -> Policy:
        rules = self.scheduler_labels.items()
        return Policy(
            scheduler_labels={name: LabelRule(rule.present, rule.absent) for name, rule in rules},
            disabled_fixes=self.disabled_fixes,
            taint_advice=self.taint_advice,
            excluded_namespaces=self.excluded_namespaces,
        )

    def policy_for(self, cluster_name: str) -> Policy:
        """Its commands name the cluster, or they would run on the reader's current context."""
        own = (one for one in self.clusters if one.name == cluster_name)
        context = next((one.kubectl_context or one.context for one in own), self.kubectl_context)
        return replace(self.policy, kube_context=context or cluster_name or None)

    @property
    def delays(self) -> Delays:
        return Delays(
            remind=self.remind,
            ack=self.ack_lifetime,
            resolve=self.resolve_delay,
            scale_up=self.scale_up_patience,
            queue=self.queue_patience,
            blind=self.blind_delay,
            new_cause=self.grace,
            grace=self.grace,
        )

    @property
    def router(self) -> Router:
        routes = tuple(
            Route(
                route.channel,
                route.schedule or self.schedule,
                self.grace if route.grace is None else route.grace,
                route.mention,
                route.scope,
                IssueFilter(route.severity, route.causes, route.owner),
                route.mention_severity,
                route.report,
            )
            for route in self.routes
        )
        rules = tuple(AccessRule(rule.scope, rule.channels, rule.users) for rule in self.access)
        default = Route(
            self.channel,
            self.schedule,
            self.grace,
            self.mention,
            mention_severity=self.mention_severity,
            report=self.report,
        )
        return Router(default, routes, AccessPolicy(rules, self.hide_nodes))
