from concurrent.futures import ThreadPoolExecutor

import pytest

from bot.slack.in_flight import InFlight


def test_a_wait_ends_with_the_last_answer_or_at_its_deadline():
    in_flight = InFlight()
    with ThreadPoolExecutor() as pool:
        with in_flight.counting():
            with in_flight.counting():
                waiting = pool.submit(in_flight.wait_for_none, 60)
            assert not in_flight.wait_for_none(0.01)
            assert not in_flight.wait_for_none(-1)
            assert not waiting.done()
        assert waiting.result()


def test_an_answer_that_fails_is_no_longer_counted():
    in_flight = InFlight()
    with pytest.raises(KeyError), in_flight.counting():
        raise KeyError

    assert in_flight.wait_for_none(0)
