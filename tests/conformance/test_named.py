import pytest

from bot.diagnosis.text import plain
from tests.conformance.hearing import hear
from tests.conformance.named import FIXED, REFUSED, UNPROVABLE


@pytest.mark.parametrize("name", FIXED)
def test_the_proven_fix_gets_every_replica_running(cluster, name):
    expected, steps = FIXED[name]

    def the_expected(proven):
        return [fix for fix in proven if expected in plain(fix.summary)][:1]

    findings = hear(cluster, steps, the_expected)

    assert findings.faults == []
    assert expected in findings.pasted, findings.proven


@pytest.mark.parametrize("name", UNPROVABLE)
def test_a_fix_that_could_fail_is_not_called_proven(cluster, name):
    tempting, steps = UNPROVABLE[name]

    findings = hear(cluster, steps, choose=lambda _: [])

    assert (findings.faults, findings.comparisons) == ([], 1)
    assert [fix for fix in findings.proven if tempting in fix] == []


@pytest.mark.parametrize("name", REFUSED)
def test_the_blockers_give_the_schedulers_counts(cluster, name):
    expected, steps = REFUSED[name]

    findings = hear(cluster, steps, choose=lambda _: [])

    assert findings.faults == []
    assert expected in findings.reasons
