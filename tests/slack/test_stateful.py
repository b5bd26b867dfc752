"""Several people click old and new copies of messages, on two replicas, while replies are lost."""

import random
import re

import pytest

from bot.demo.blocks import controls, readable
from bot.demo.polling import wait_for
from bot.slack.controls import SNOOZES
from bot.tracking.records import Note
from bot.tracking.sqlite import SqliteStore
from bot.tracking.state_cache import StateCache
from tests.support.bot import stuck
from tests.support.builders import pod

USERS = ("U1", "U2", "U3")
# The first four wait for the same pod, and so are a group in a digest.
WORKLOADS = {f"app-{n}": stuck(f"app-{n}", memory="8Gi") for n in range(4)} | {
    name: stuck(name, nodeSelector={name: "x"}) for name in ("api", "web")
}
FORMS = ["Date or note…", "Note…"]
LABELS = ["Acknowledge", *SNOOZES, *["Undo"] * 4, "Share", "Refresh"]
STATUS = re.compile(r"(Acknowledged|Snoozed) by @(\w+)(?:, [^,\n]*, until (.*? UTC))?")


def status_of(ack):
    until = f"{ack.until:%b %d at %H:%M %Z}" if ack.snooze else ""
    return "Snoozed" if ack.snooze else "Acknowledged", ack.user, until


def entries(message):
    """Each entry's words, by the block id of its buttons."""
    found, blocks = {}, []
    for block in message.blocks:
        blocks = [block] if block["type"] == "section" else [*blocks, block]
        if block["type"] == "actions":
            found[block["block_id"]] = readable(blocks)
    return found


class Incident:
    def __init__(self, seed, slack, start, clock, path):
        self.random, self.slack, self.clock = random.Random(seed), slack, clock
        self.cache, self.present, self.copies = StateCache(SqliteStore(path)), set(WORKLOADS), []
        self.cluster = start(*self.manifests, channel="alerts", resolve_delay="1s")
        start(sources=self.cluster, lease=NeverLeads(), channel="alerts")
        slack.wait_for(lambda: len(slack.connections) == 2 and slack.messages())

    @property
    def manifests(self):
        waiting = (made for name in sorted(self.present) for made in WORKLOADS[name])
        return [pod("hog", on="node-1", memory="15Gi"), *waiting]

    @property
    def state(self):
        self.cache.sync()
        return self.cache.state

    def come_or_go(self):
        self.present ^= {self.random.choice(sorted(WORKLOADS))}
        self.cluster.show(*self.manifests)
        self.settle()

    def lose_a_reply(self):
        methods = ["chat.update", "chat.postMessage", "response_url"]
        self.slack.faults.drop_response(self.random.choice(methods))

    def ask(self):
        text = self.random.choice(["shop", "acked", *sorted(self.present)])
        command = self.slack.command(f"/pending {text}", user=self.random.choice(USERS))
        self.copies.append(command.answer())

    def click(self):
        """Two people click at once. No snooze may suffer that they were not shown."""
        self.copies += self.slack.messages()
        before, shown, clicks = self.state.acks, set(), []
        for clicker in self.random.sample(USERS, 2):
            label = self.random.choice(LABELS)
            visible = [copy for copy in self.copies[-25:] if copy.visible_to in (None, clicker)]
            if offering := [copy for copy in visible if label in copy.labels]:
                message = self.random.choice(offering)
                matches = [one for one in controls(message.blocks) if one.label == label]
                nth = self.random.randrange(len(matches))
                if label == "Undo":
                    shown |= set(STATUS.findall(entries(message)[matches[nth].block_id]))
                clicks.append(self.slack.click(message, label, nth=nth, user=clicker))
        self.copies += [click.answer() for click in clicks]
        self.check_kept(before, shown)

    def fill_in_a_form(self):
        """It may shorten only the snooze that it shows, and a note alone shortens none."""
        self.copies += self.slack.messages()
        label, before, shown = self.random.choice(FORMS), self.state.acks, set()
        if not (offering := [copy for copy in self.copies[-25:] if label in copy.labels]):
            return
        message, note = self.random.choice(offering), f"note {self.random.random()}"
        user = message.visible_to or self.random.choice(USERS)
        nth = self.random.randrange(message.labels.count(label))
        opening = self.slack.click(message, label, nth=nth, user=user)
        wait_for(lambda: opening.triggered or opening.answers)
        if not opening.triggered:  # Its issue is over.
            return
        form, entered = self.slack.modal(user), {"Note": note}
        if self.random.random() < 0.5:
            entered["Snooze until"] = int(self.clock().timestamp()) + self.random.randrange(
                3600, 9**6
            )
            offered = form.blocks[-1]["element"].get("initial_date_time")
            shown = {status_of(a) for a in before.values() if int(a.until.timestamp()) == offered}
            shown |= {status_of(ack) for ack in before.values() if not ack.snooze}
        self.slack.submit(form, entered).ack()
        wait_for(
            lambda: (
                any(ack.note == Note(user, note) for ack in self.state.acks.values())
                or any(re.search("left this alone|^⚠️", one.readable) for one in opening.answers)
            )
        )
        self.copies += opening.answers
        self.check_kept(before, shown)

    def check_kept(self, before, shown):
        after = self.state.acks
        for key, ack in before.items():
            kept = key in after and after[key].until >= ack.until
            assert kept or status_of(ack) in shown or key.name not in self.present

    def settle(self):
        wait_for(
            lambda: self.clock.advance(seconds=5) or not self.untruths(), failure=self.untruths
        )

    def untruths(self):
        """What the messages that are kept up to date say, and the stored state does not."""
        state, messages = self.state, {message.ts: message for message in self.slack.messages()}
        wrong = [key for key in state.open_episodes if key.name not in self.present]
        for post in state.posts.values():
            if post.ts and "no longer updated" not in messages[post.ts].readable:
                groups = (state.episodes_of(entry.episodes) for entry in post.entries)
                remaining = ([one.issue for one in group if not one.fate] for group in groups)
                expected, said = [*filter(None, remaining)], [*entries(messages[post.ts]).values()]
                if len(expected) != len(said):
                    wrong.append((expected, said))
                for keys, words in zip(expected, said, strict=False):
                    held = [state.acks[key] for key in keys if key in state.acks]
                    newest = max((ack.at for ack in held), default=None)
                    true = {status_of(ack) for ack in held if ack.at == newest} or {None}
                    if next(iter(STATUS.findall(words)), None) not in true:
                        wrong.append((true, words))
                    notes = {ack.note.text for ack in held if ack.note}
                    said_notes = set(re.findall(r"📝 (note \S+)", words))
                    if not said_notes <= notes or len(said_notes) < min(3, len(notes)):
                        wrong.append((notes, words))
        return wrong


class NeverLeads:
    def renew(self, fit=True):
        return False

    def release(self):
        pass


@pytest.mark.parametrize("seed", range(3))
def test_messages_agree_with_the_state_and_no_snooze_is_lost(seed, slack, start, clock, tmp_path):
    incident = Incident(seed, slack, start, clock, tmp_path / "db")
    steps = [*[incident.click] * 6, *[incident.ask] * 2, incident.come_or_go, incident.lose_a_reply]
    steps += [incident.fill_in_a_form] * 3
    for _ in range(8):
        for _ in range(5):
            clock.advance(seconds=3)
            incident.random.choice(steps)()
        incident.settle()
    assert not slack.refusals
