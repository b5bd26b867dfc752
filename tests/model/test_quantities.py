import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.model.quantities import exact_quantity, parse_quantity, rounded_quantity
from tests.support.builders import container, pod, slim


@pytest.mark.parametrize(
    ("text", "thousandths"),
    [
        ("2", 2000),
        ("100m", 100),
        (".5", 500),
        ("0.1m", 1),
        ("100n", 1),
        ("1e3", 10**6),
        ("1E", 10**21),
        ("1k", 10**6),
        ("1.5Gi", 3 * 2**29 * 1000),
        (" 1Ki ", 1_024_000),
    ],
)
def test_quantities_are_read_as_the_api_server_reads_them(text, thousandths):
    assert parse_quantity(text) == thousandths


@pytest.mark.parametrize("text", ["", "NaN", "1_000", "1K", "1gi", "1GB", "1e999999", "9" * 5000])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_quantity(text)


@given(st.sampled_from(["cpu", "memory", "nvidia.com/gpu"]), st.integers(0, 2**60))
def test_spelling_is_exact_and_rounding_never_overstates(resource, amount):
    assert parse_quantity(exact_quantity(resource, amount)) == amount
    assert amount * 0.9 <= parse_quantity(rounded_quantity(resource, amount)) <= amount


def sidecar(cpu):
    return container("sidecar", cpu, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"containers": [container("a", 1), container("b", 2)]}, 3000),
        ({"cpu": 2, "initContainers": [container("init", 3)]}, 3000),
        ({"cpu": 2, "initContainers": [sidecar(1), container("init", 3)]}, 4000),
        ({"cpu": 2, "initContainers": [container("init", 3), sidecar(2)]}, 4000),
        ({"cpu": 1, "initContainers": [container("init", 3), sidecar(1)]}, 3000),
        ({"cpu": 1, "overhead": {"cpu": "250m"}}, 1250),
        ({"cpu": 1, "resources": {"requests": {"cpu": "3"}}, "overhead": {"cpu": "1"}}, 4000),
    ],
)
def test_a_pod_asks_for_what_the_scheduler_sets_aside(spec, millicores):
    assert slim(pod("p", **spec)).requests == {"cpu": millicores, "pods": 1000}


def test_a_pod_that_is_shrinking_in_place_still_holds_the_larger_amount():
    shrinking = pod("p", on="n1", cpu=1)
    held = {"name": "app", "resources": {"requests": {"cpu": "3"}}}
    shrinking["status"]["containerStatuses"] = [held]

    assert slim(shrinking).requests["cpu"] == 3000
