import pytest

from bot.diagnosis import Audience
from bot.diagnosis.text import plain
from tests.diagnosis.examples import GPU, N1, claiming
from tests.support import devices as d
from tests.support.builders import deployment, node
from tests.support.rollouts import rolled
from tests.support.stuck import marked, outlines, the_issue, with_pods


def notebooks(*held):
    """A Deployment in another namespace, with a device for each replica."""
    claims = [
        d.allocated(d.resource_claim(device, namespace="lab"), "n1", [device], f"notebook-{number}")
        for number, device in enumerate(held)
    ]
    return [*with_pods(deployment("notebook", len(held), "lab"), ["n1"] * len(held)), *claims]


def test_the_holders_of_devices_are_workloads_with_a_count_and_an_age():
    issue = the_issue(*claiming(), notebooks("gpu-0", "gpu-1"))

    [holder] = issue.holders
    assert (holder.workload.name, holder.resource, holder.amount) == ("notebook", "gpu", 2000)
    assert "lab/notebook (2, for 1 h)" in plain(issue.explanation)
    assert ("free-holder", "lab/notebook") in outlines(issue)


def test_a_claim_that_outlived_its_pod_is_named_as_the_holder():
    left = d.allocated(d.resource_claim("run-7", namespace="lab"), "n1", ["gpu-0", "gpu-1"], "done")
    issue = the_issue(*claiming(), left)

    [holder] = issue.holders
    assert (holder.workload, holder.amount, holder.pods) == (("ResourceClaim", "run-7"), 2000, 0)
    assert ("free-holder", "lab/run-7") in outlines(issue)


def test_hidden_holders_of_devices_are_one_amount():
    issue = the_issue(*claiming(), notebooks("gpu-0", "gpu-1"))
    reader = Audience(lambda namespace: namespace == "shop")
    shown = [reader.text(issue.explanation), *(reader.fix(fix).summary for fix in issue.fixes())]

    assert "other namespaces (2)" in plain(shown[0])
    assert "notebook" not in " ".join(map(plain, shown))


def test_enough_free_devices_that_differ_are_not_called_too_few():
    published = [d.device(f"gpu-{number}", numa=number // 2) for number in range(4)]
    wanted = d.claim_template("gpus", d.asking(count=2), same="numa")
    issue = the_issue(
        *claiming(), d.resource_slice("n1", published), wanted, notebooks("gpu-0", "gpu-2")
    )

    assert "what is free on n1 does not add up" in plain(issue.explanation)


def test_devices_that_never_match_each_other_are_shown_with_their_values():
    published = [d.device(f"gpu-{number}", numa=number) for number in range(2)]
    wanted = d.claim_template("gpus", d.asking(count=2), same="numa")
    issue = the_issue(*claiming(), d.resource_slice("n1", published), wanted)

    assert marked(issue.explanation)[-4:] == ["n1", "numa", "0", "1"]


@pytest.mark.parametrize(
    ("model", "expected"),
    [("A100", ("correct-spec", "A100", "a100", "gpus")), ("h100", ("correct-spec", "gpus"))],
)
def test_a_selector_is_corrected_only_where_it_means_the_same_model(model, expected):
    issue = the_issue(*claiming(d.asking(d.attribute(f'model == "{model}"'))))

    assert outlines(issue)[0] == expected


@pytest.mark.parametrize(
    ("host", "spec", "is_kept"),
    [(node("n1", offers=GPU), {"devices": GPU}, True), (N1, {"cpu": 3}, False)],
)
def test_a_rollout_says_when_its_old_pod_keeps_the_device(host, spec, is_kept):
    issue = the_issue(host, rolled(spec, spec))

    assert ("keeps its device" in plain(issue.explanation)) == is_kept
    assert outlines(issue)[0][0] == "add-nodes"
