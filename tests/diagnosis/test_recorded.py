"""Stuck clusters recorded from real control planes. Their true causes are model-labelled."""

import json
from pathlib import Path

import pytest

from bot.cluster.files import read_files
from bot.diagnosis import diagnose
from bot.diagnosis.text import plain

CLUSTERS = Path(__file__).parent / "clusters"
EXPECTED = json.loads((CLUSTERS / "expected.json").read_text())


def issue_in(name):
    recorded = read_files([str(CLUSTERS / f"{name}.json")])
    [issue] = diagnose(recorded, recorded.taken_at)
    return issue


@pytest.mark.parametrize("name", EXPECTED)
def test_the_true_cause_is_told(name):
    issue, expected = issue_in(name), EXPECTED[name]
    explanation = plain(issue.explanation).lower()

    assert (issue.namespace, issue.workload.name) == ("shop", "web")
    assert [word for word in expected["must_mention"] if word.lower() not in explanation] == []
    if expected["proven_fix_expected"]:
        assert any(fix.proven and fix.commands for fix in issue.fixes())


@pytest.mark.parametrize(
    "name", ["scheduler-label-rule", "scheduler-added-affinity", "memory-pressure", "gpu-absent"]
)
def test_no_fix_is_proven_where_none_can_be(name):
    assert [fix.proven for fix in issue_in(name).fixes()] == [False]
