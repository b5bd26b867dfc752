"""One contract for both stores. Each store that a test opens is another replica's."""

import re
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import msgspec
import pytest

from bot.cluster.configmaps import ConfigMaps
from bot.cluster.connection import connect
from bot.diagnosis import Cause, Resolution
from bot.tracking import digests
from bot.tracking.configmaps import ConfigMapStore
from bot.tracking.records import (
    HOME,
    Ack,
    Changes,
    Entry,
    Episode,
    IssueKey,
    OutageNotice,
    Post,
    Reason,
)
from bot.tracking.sqlite import SqliteStore
from bot.tracking.state_cache import StateCache
from bot.tracking.store import StoreError, Write
from tests.support.builders import NOW, manifest
from tests.support.proxy import Proxy
from tests.tracking.test_timelines import ROUTE, Timeline, issue, key

WEB = IssueKey(HOME, "shop", "Deployment", "web")


class InFile:
    def __init__(self, path):
        self.path = path

    def open(self):
        return SqliteStore(self.path)

    def fail(self):
        self.path.rename(self.path.with_name("away"))
        self.path.mkdir()

    def mend(self):
        self.path.rmdir()
        self.path.with_name("away").rename(self.path)

    def delete(self):
        self.path.unlink()

    def upgrade(self):
        with closing(sqlite3.connect(self.path)) as database:
            database.execute("PRAGMA user_version = 2")


class InCluster:
    def __init__(self, cluster, proxy):
        self.cluster = cluster
        self.api = ConfigMaps(connect(), "bot")
        self.fail, self.mend = proxy.refuse, proxy.restore

    def open(self):
        return ConfigMapStore(ConfigMaps(connect(), "bot"))

    def delete(self):
        for name in self.api.list("pending-bot/state"):
            self.cluster.delete("ConfigMap", name, "bot")

    def upgrade(self):
        name, (_, version) = self.api.list("pending-bot/state").popitem()
        self.api.write(name, {"version": "2"}, {"pending-bot/state": "true"}, version)


@pytest.fixture(params=["sqlite", "configmaps"])
def backend(request, tmp_path, monkeypatch):
    if request.param == "sqlite":
        yield InFile(tmp_path / "new folder" / "state.db")
        return
    cluster = request.getfixturevalue("cluster")
    cluster.create(manifest("Namespace", "bot"))
    with Proxy(cluster.port) as proxy:
        kubeconfig = cluster.write_kubeconfig(server=f"https://127.0.0.1:{proxy.port}")
        monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
        yield InCluster(cluster, proxy)


def replica(backend):
    cache = StateCache(backend.open())
    cache.sync()
    return cache


def ack(issue=WEB, user="U1"):
    return Ack(issue, user, NOW, NOW + timedelta(days=1), 2, 3, Cause.RESOURCES)


def test_text_is_kept_replaced_and_deleted(backend):
    hostile = "'); DROP TABLE records; -- ☃"
    assert backend.open().load() == {}
    backend.open().write({"a": Write("1"), "b": Write("2"), "c": Write("3")})
    backend.open().write({"a": Write(hostile), "b": Write(None), "c": Write(None, only_if="other")})
    assert backend.open().load() == {"a": hostile, "c": "3"}


def test_writers_at_the_same_time_lose_nothing(backend):
    def write_all(writer):
        backend.open().write({f"{writer}.{n}": Write("x") for n in range(20)})

    with ThreadPoolExecutor() as pool:
        list(pool.map(write_all, "abc"))
    assert len(backend.open().load()) == 60


def test_dropping_an_old_acknowledgement_spares_a_newer_one(backend):
    leader, other = replica(backend), replica(backend)
    leader.commit(Changes(put=[ack()]))
    other.commit(Changes(put=[ack(user="U2")]))
    leader.stage(Changes(drop=[ack()]))
    leader.sync()
    assert leader.state.acks == replica(backend).state.acks == {WEB: ack(user="U2")}


def test_in_an_outage_a_promise_fails_and_bookkeeping_waits(backend):
    cache, notice = replica(backend), OutageNotice(HOME, "#alerts")
    backend.fail()
    with pytest.raises(StoreError):
        cache.commit(Changes(put=[ack()]))
    cache.stage(Changes(put=[notice]))
    cache.sync()
    assert cache.problem and cache.state.notices == [notice] and not cache.state.acks
    backend.mend()
    cache.sync()
    assert not cache.problem and replica(backend).state.notices == [notice]


def test_five_thousand_issues_with_the_longest_names(backend):
    keys = [IssueKey("c" * 100, "n" * 63, "k" * 63, f"{n:0253}") for n in range(5000)]
    episodes = [
        Episode(f"{issue_key.id}-{'f' * 11}", issue_key, NOW, 1, told={"#alerts": NOW})
        for issue_key in keys
    ]
    entries = tuple(Entry((episode.id,), Reason.REMINDER) for episode in episodes)
    posts = [Post(f"{n}", HOME, "#alerts", NOW, entries, 8) for n in range(11)]
    replica(backend).commit(Changes(put=[*map(ack, keys), *episodes, *posts]))
    state = replica(backend).state
    assert (len(state.acks), len(state.episodes), len(state.posts)) == (5000, 5000, 11)


def test_days_of_reminders_of_five_thousand_issues_in_four_channels_fit(backend):
    """Each round, someone snoozes one more, so that no digest is ever repeated in full."""
    cache, line = replica(backend), Timeline(*(issue(f"app-{n}") for n in range(5000)))
    routes = [replace(ROUTE, channel=f"#team-{n}") for n in range(4)]
    sizes = []
    for round_ in range(12):
        now = NOW + round_ * line.delays.remind
        for route in routes:
            draft = digests.draft(cache.state, route, line.issues, line.delays, now)
            cache.stage(draft.sent(route.channel, str(round_), 8))
            assert cache.state.posts[draft.post.id].episodes == draft.post.episodes
        del line.issues[key(f"app-{round_ + 100}")]
        state = cache.state
        cache.stage(Changes(put=[digests.without_repeats(state, p) for p in state.posts.values()]))
        sizes.append(sum(map(len, cache.state.texts.values())))
    cache.sync()
    assert not cache.problem and replica(backend).state.posts == cache.state.posts
    assert len(cache.state.posts) == 48 and sizes[-1] < 1.1 * sizes[0]
    assert max(map(len, cache.state.texts.values())) < 10_000


def test_a_later_releases_records_are_left_alone_and_its_layout_is_refused(backend):
    backend.open().write({"novel.1": Write('{"type":"novel"}')})
    replica(backend).commit(Changes(put=[ack()]))
    assert backend.open().load().keys() == {"novel.1", ack().key}
    backend.upgrade()
    with pytest.raises(StoreError, match=r"has version 2.*Upgrade"):
        backend.open().load()


def test_what_the_first_release_stored_can_be_read(tmp_path):
    """Never change this text: add to it."""
    issue, at = '"issue":["","shop","Deployment","web"]', '"2026-03-02T12:00:00Z"'
    stored = [
        f'{{"type":"ack",{issue},"user":"U1","at":{at},"until":"2026-03-03T12:00:00Z",'
        '"stuck":2,"running":3,"cause":"resources"}',
        f'{{"type":"episode","id":"e",{issue},"since":{at},"stuck":2,"told":{{"#a":{at}}},'
        f'"back":["worse",{at}],"clear_since":{at},"fate":"running"}}',
        f'{{"type":"post","id":"p","cluster":"","channel":"#a","at":{at},'
        '"entries":[{"episodes":["e"],"reason":"new"}],"shown":1,"channel_id":"C1","ts":"1.2"}',
        '{"type":"notice","cluster":"","channel":"#a"}',
    ]
    backend = InFile(tmp_path / "state.db")
    backend.open().write({str(n): Write(text) for n, text in enumerate(stored)})
    state = replica(backend).state
    assert state.acks == {WEB: ack()} and state.notices == [OutageNotice(HOME, "#a")]
    assert [episode.fate for episode in state.episodes_of(state.posts["p"].episodes)] == [
        Resolution.RUNNING
    ]
    assert WEB.id == "d73d635094330c"


def test_a_change_is_refused_if_its_record_changed_on_another_replica(backend):
    first, second = replica(backend), replica(backend)
    assert first.commit(Changes(put=[ack()]), based_on=first.state)
    assert not second.commit(Changes(put=[ack(user="U2")]), based_on=second.state)
    assert second.state.acks == {WEB: ack()}
    assert second.commit(Changes(drop=[ack()]), based_on=second.state)
    assert not replica(backend).state.acks


@pytest.mark.parametrize("recreated", [False, True])
def test_a_deleted_store_is_reported_and_written_back(backend, caplog, recreated):
    acks = [ack(WEB._replace(name=name)) for name in "abc"]
    cache = replica(backend)
    cache.commit(Changes(put=acks))
    backend.delete()
    if recreated:  # by a replica that remembers nothing
        acks[0] = ack(acks[0].issue, "U2")
        replica(backend).commit(Changes(put=acks[:1]))
    for _ in range(2):
        cache.sync()
    assert set(replica(backend).state.acks.values()) == set(cache.state.acks.values()) == set(acks)
    assert caplog.text.count("deleted or replaced") == 1 and cache.lost_at and not cache.problem


def test_what_another_replica_removes_is_no_loss(backend):
    cache = replica(backend)
    cache.commit(Changes(put=[ack()]))
    replica(backend).commit(Changes(drop=[ack()]))
    cache.sync()
    assert not cache.state.acks and not cache.lost_at


def without(record, old, new):
    return msgspec.json.encode(record).decode().replace(old, new)


@pytest.mark.parametrize(
    "row",
    [
        (ack().key, None),
        (None, None),
        (ack().key, b"\xff\x00"),
        (ack().key, "[" * 100_000),
        (ack().key, without(ack(), 'Z"', '"')),
        ("episode.e", without(Episode("e", WEB, NOW, 1, told={"#a": NOW}), 'Z"}', '"}')),
        ("episode.e", without(Episode("e", WEB, NOW, 1), '"stuck"', '"fate":"idle","stuck"')),
        ("post.p", without(Post("p", HOME, "#a", NOW, (), 0), '"shown":0', '"shown":3')),
    ],
    ids=lambda row: str(row)[:40],
)
def test_one_bad_row_is_set_aside_and_mentioned_once(tmp_path, caplog, row):
    backend, good = InFile(tmp_path / "state.db"), ack(WEB._replace(name="api"))
    replica(backend).commit(Changes(put=[good]))
    with closing(sqlite3.connect(backend.path)) as database, database:
        database.execute("INSERT INTO records VALUES (?, ?)", row)
    cache = replica(backend)
    assert [*cache.state.acks.values(), *cache.state.episodes, *cache.state.posts] == [good]
    assert cache.commit(Changes(put=[ack()]), based_on=cache.state)
    cache.sync()
    assert caplog.text.count("Setting aside") == 1 and len(cache.state.acks) == 2


@pytest.mark.parametrize("damage", [lambda _: b"not a database" * 99, lambda data: data[:5000]])
def test_the_remedy_for_a_damaged_file_works(tmp_path, damage):
    backend = InFile(tmp_path / "the state.db")
    running = replica(backend)
    running.commit(Changes(put=[ack()]))
    backend.path.write_bytes(damage(backend.path.read_bytes()))
    with pytest.raises(StoreError, match="damaged") as raised:
        backend.open().load()
    subprocess.run(re.search("`(.*)`", str(raised.value))[1], shell=True, check=True)
    assert backend.open().load() == {}
    running.sync()
    assert replica(backend).state.acks == {WEB: ack()}
