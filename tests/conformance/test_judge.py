"""The judge on a few seeds, and itself: it must pass a right fix, and fail each wrong one."""

import json
from functools import partial
from itertools import count

import pytest

from tests.conformance.judge import verdicts
from tests.conformance.judge.__main__ import explain
from tests.conformance.judge.cases import SEEDS_PER_CLUSTER, generate
from tests.conformance.judge.intent import departures, pod_spec_of
from tests.conformance.judge.operators import OPERATORS, swap_unit
from tests.conformance.judge.reference import issue_with, reference_issues
from tests.support.builders import expression, node_affinity
from tests.support.commands import SCRIPTS
from tests.support.control_plane import ControlPlane


@pytest.fixture(scope="module")
def with_accounts(kubernetes_binaries):
    with ControlPlane(admission_plugins=["ServiceAccount"]) as started:
        yield started


def first_case(holds, operators=OPERATORS):
    return next(filter(holds, (generate(seed, operators) for seed in count())))


def test_a_seed_fixes_its_case_and_ten_share_a_cluster():
    assert generate(7) == generate(7)
    assert generate(0).cluster == generate(9).cluster != generate(10).cluster


def test_every_operator_is_used_and_every_slip_changes_its_object():
    cases = [generate(seed) for seed in range(200)]

    used = {slip.operator for case in cases for slip in case.slips}
    assert used == {operator.__name__ for operator in OPERATORS}
    for case in cases:
        healthy, broken = [case.meant, *case.surroundings], [case.broken, *case.broken_surroundings]
        for meant, written in zip(healthy, broken, strict=True):
            assert (meant != written) == case.has_slip_in(meant), case


def test_another_spelling_of_a_rule_is_no_departure_but_its_loss_is():
    case = first_case(
        lambda case: (
            "disktype" in pod_spec_of(case.meant).get("nodeSelector", ())
            and "affinity" not in pod_spec_of(case.meant)
        )
    )
    fixed = json.loads(json.dumps(case.meant))
    spec = pod_spec_of(fixed)

    spec["nodeSelector"] = {"kubernetes.io/hostname": "nowhere"}
    assert "nodes" in departures(case.meant, fixed, case.cluster)
    del spec["nodeSelector"]
    spec["affinity"] = node_affinity([expression("disktype", "In", "ssd")])
    assert departures(case.meant, fixed, case.cluster) == []


def test_the_right_fixes_mend_every_case(with_accounts):
    cases = [generate(seed) for seed in range(10)]

    found = verdicts.judge(with_accounts, cases, partial(reference_issues, cases, with_accounts))

    assert [(one.outcome, one.reasons) for one in found] == [(verdicts.MENDED, [])] * 10


def test_the_first_fix_mends_every_case(with_accounts):
    ask = partial(explain, SCRIPTS / "pending-bot", with_accounts)

    found = verdicts.judge(with_accounts, [generate(seed) for seed in range(10)], ask)

    failed = [one for one in found if one.outcome != verdicts.MENDED]
    assert [(str(one.case), one.outcome, one.commands, one.reasons) for one in failed] == []


def test_each_kind_of_wrong_fix_is_told_apart(with_accounts):
    shrunk = first_case(lambda case: case.kind == "Deployment", [swap_unit])
    first = shrunk.seed - shrunk.seed % SEEDS_PER_CLUSTER
    cases = [generate(first + number, [swap_unit]) for number in range(SEEDS_PER_CLUSTER)]
    others = [case for case in cases if case != shrunk]
    wrong = {
        verdicts.NO_COMMAND: [],
        verdicts.COMMAND_FAILED: ["get pod nothing"],
        verdicts.STILL_STUCK: ["get pods"],
        verdicts.HARMED: ["label serviceaccount default touched=yes"],
    }
    small = "cpu=10m,memory=10Mi,ephemeral-storage=1Mi"
    answers = dict(zip((case.seed for case in others), wrong.items(), strict=False))
    answers[shrunk.seed] = (
        verdicts.NOT_AS_MEANT,
        [f"set resources deployment {shrunk.name} --requests={small} --limits={small}"],
    )
    issues = [
        issue_with(case, (f"kubectl -n {case.namespace} {line}" for line in answers[case.seed][1]))
        for case in cases
        if case.seed in answers
    ]

    found = verdicts.judge(with_accounts, cases, lambda _: issues)

    expected = [answers.get(case.seed, [verdicts.NO_ANSWER])[0] for case in cases]
    assert [one.outcome for one in found] == expected


def test_deleting_what_a_pod_owns_is_harm(with_accounts):
    case = first_case(lambda case: case.kind == "Pod" and case.owned)
    line = f"echo '{json.dumps(case.meant)}' | kubectl -n {case.namespace} replace --force -f -"

    [verdict] = verdicts.judge(with_accounts, [case], lambda _: [issue_with(case, [line])])

    assert (verdict.outcome, verdict.reasons[0]) == (
        verdicts.HARMED,
        "It deleted ConfigMap/run-inputs.",
    )
