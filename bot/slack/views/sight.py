"""Words for how well the bot can see a cluster."""

from bot.slack.views.markup import ago, code, plain
from bot.tracking.sight import Sight


def doubt(sight: Sight) -> str:
    """Empty while what the bot sees is current."""
    health = sight.health
    if sight.current:
        return ""
    if "Pod" in health.forbidden and not sight.has_pods:
        return f"⚠️ I may not read pods in {_name(sight)}. An admin can run `pending-bot doctor`."
    if not health.synced or not health.last_heard:
        return f"⚠️ I have not finished reading {_name(sight)} yet, so I may be missing things."
    heard = ago(health.last_heard, sight.now)
    return f"⚠️ I last heard from {_name(sight)} {heard}, so this may be out of date."


def limits(sight: Sight) -> str:
    """What the bot has to do without."""
    if not sight.has_pods or not sight.health.forbidden:
        return ""
    kinds = ", ".join(map(code, sorted(sight.health.forbidden)))
    return f"In {_name(sight)} I may not read {kinds}, so some causes and fixes are beyond me."


def blind_notice(sight: Sight) -> str:
    heard = sight.health.last_heard
    since = f"last heard from it {ago(heard, sight.now)}" if heard else "have not read it yet"
    return (
        f"⚠️ *I am blind: I cannot see {_name(sight)}.* I {since}. "
        "Pods may be stuck without my knowing. I will say when I can see again."
    )


def seeing_notice(sight: Sight) -> str:
    return f"👁 *I can see {_name(sight)} again.* Digests and answers are current."


def _name(sight: Sight) -> str:
    return f"the cluster {plain(sight.cluster.name, 100)}".rstrip()
