"""One contract for both stores. Each store that a test opens is another replica's."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest

from bot.cluster.configmaps import ConfigMaps
from bot.cluster.connection import connect
from bot.diagnosis import Cause, Fate
from bot.tracking.configmaps import ConfigMapStore
from bot.tracking.ledger import Ledger
from bot.tracking.records import HOME, Ack, Changes, Entry, Episode, IssueKey, Notice, Post, Reason
from bot.tracking.sqlite import SqliteStore
from bot.tracking.store import StoreError, Write
from tests.support.builders import NOW, manifest
from tests.support.proxy import Proxy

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

    def upgrade(self):
        with closing(sqlite3.connect(self.path)) as database:
            database.execute("PRAGMA user_version = 2")


class InCluster:
    def __init__(self, proxy):
        self.api = ConfigMaps(connect(), "bot")
        self.fail, self.mend = proxy.refuse, proxy.restore

    def open(self):
        return ConfigMapStore(self.api)

    def upgrade(self):
        name, (_, version) = self.api.list("pending-bot/state").popitem()
        self.api.write(name, {"version": "2"}, {"pending-bot/state": "true"}, version)


@pytest.fixture(params=["sqlite", "configmaps"])
def place(request, tmp_path, monkeypatch):
    if request.param == "sqlite":
        yield InFile(tmp_path / "new folder" / "state.db")
        return
    cluster = request.getfixturevalue("cluster")
    cluster.create(manifest("Namespace", "bot"))
    with Proxy(cluster.port) as proxy:
        kubeconfig = cluster.write_kubeconfig(server=f"https://127.0.0.1:{proxy.port}")
        monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
        yield InCluster(proxy)


def replica(place):
    ledger = Ledger(place.open())
    ledger.sync()
    return ledger


def ack(issue=WEB, user="U1"):
    return Ack(issue, user, NOW, NOW + timedelta(days=1), 2, 3, Cause.RESOURCES)


def test_text_is_kept_replaced_and_deleted(place):
    hostile = "'); DROP TABLE records; -- ☃"
    assert place.open().load() == {}
    place.open().write({"a": Write("1"), "b": Write("2"), "c": Write("3")})
    place.open().write({"a": Write(hostile), "b": Write(None), "c": Write(None, only_if="other")})
    assert place.open().load() == {"a": hostile, "c": "3"}


def test_writers_at_the_same_time_lose_nothing(place):
    def write_all(writer):
        place.open().write({f"{writer}.{n}": Write("x") for n in range(20)})

    with ThreadPoolExecutor() as pool:
        list(pool.map(write_all, "abc"))
    assert len(place.open().load()) == 60


def test_dropping_an_old_acknowledgement_spares_a_newer_one(place):
    leader, other = replica(place), replica(place)
    leader.commit(Changes(put=[ack()]))
    other.commit(Changes(put=[ack(user="U2")]))
    leader.note(Changes(drop=[ack()]))
    leader.sync()
    assert leader.state.acks == replica(place).state.acks == {WEB: ack(user="U2")}


def test_in_an_outage_a_promise_fails_and_bookkeeping_waits(place):
    ledger, notice = replica(place), Notice(HOME, "#alerts")
    place.fail()
    with pytest.raises(StoreError):
        ledger.commit(Changes(put=[ack()]))
    ledger.note(Changes(put=[notice]))
    ledger.sync()
    assert ledger.problem and ledger.state.notices == [notice] and not ledger.state.acks
    place.mend()
    ledger.sync()
    assert not ledger.problem and replica(place).state.notices == [notice]


def test_five_thousand_issues_with_the_longest_names(place):
    keys = [IssueKey("c" * 100, "n" * 63, "k" * 63, f"{n:0253}") for n in range(5000)]
    episodes = [Episode(f"{it.id}-{'f' * 11}", it, NOW, 1, told={"#alerts": NOW}) for it in keys]
    entries = tuple(Entry((each.id,), Reason.REMINDER) for each in episodes)
    posts = [Post(f"{n}", HOME, "#alerts", NOW, entries, 8) for n in range(11)]
    replica(place).commit(Changes(put=[*map(ack, keys), *episodes, *posts]))
    state = replica(place).state
    assert (len(state.acks), len(state.episodes), len(state.posts)) == (5000, 5000, 11)


def test_a_later_releases_records_are_left_alone_and_its_layout_is_refused(place):
    place.open().write({"novel.1": Write('{"type":"novel"}')})
    replica(place).commit(Changes(put=[ack()]))
    assert place.open().load().keys() == {"novel.1", ack().key}
    place.upgrade()
    with pytest.raises(StoreError, match=r"has version 2.*Upgrade"):
        place.open().load()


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
    place = InFile(tmp_path / "state.db")
    place.open().write({str(n): Write(text) for n, text in enumerate(stored)})
    state = replica(place).state
    assert state.acks == {WEB: ack()} and state.notices == [Notice(HOME, "#a")]
    assert [each.fate for each in state.episodes_of(state.posts["p"].episodes)] == [Fate.RUNNING]
    assert WEB.id == "d73d635094330c"
