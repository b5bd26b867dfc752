import threading

import pytest

from bot.slack.right_of_way import RightOfWay

FOR_EVER = 3600


def test_steps_wait_until_the_last_holder_is_done():
    way, happened = RightOfWay(), []
    background = threading.Thread(target=lambda: happened.extend(way.giving_way("ab", FOR_EVER)))
    with way.held():
        with way.held():
            background.start()
        background.join(0.05)  # Its chance to go too soon.
        happened.append("answer")
    background.join()

    assert happened == ["answer", "a", "b"]


def test_steps_go_on_beside_a_holder_that_never_leaves():
    way = RightOfWay()
    with way.held():
        assert list(way.giving_way("abc", 0.01)) == ["a", "b", "c"]


def test_a_holder_that_fails_lets_go():
    way = RightOfWay()
    with pytest.raises(KeyError), way.held():
        raise KeyError

    assert list(way.giving_way("a", FOR_EVER)) == ["a"]
