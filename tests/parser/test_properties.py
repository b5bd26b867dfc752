from hypothesis import given, settings
from hypothesis import strategies as st

from bot.parser import ReasonClass, parse, parse_scale_up

quick = settings(derandomize=True, database=None, deadline=None, max_examples=150)

FRAGMENTS = [
    *("0/3 nodes are available: ", "preemption: ", "pod didn't trigger scale-up: ", "message: "),
    *("Failed to schedule pod, ", "Warning  FailedScheduling  ", "match all of the predicates:"),
    *("Insufficient ", "node(s) had taint {", "did not tolerate ", "2 ", " (2)", "\\u", " ..."),
    *(", ", ". ", "; ", ": ", "}", "'", '"', "\n"),
]
noise = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=12).map("".join)
names = st.from_regex(r"[a-z]{1,5}\.io/[a-zA-Z0-9]{1,5}", fullmatch=True)
clauses = st.one_of(
    names.map(lambda name: (f"Insufficient {name}", ReasonClass.INSUFFICIENT_RESOURCE)),
    names.map(lambda name: (f"node(s) had taint {{{name}: }}", ReasonClass.UNTOLERATED_TAINT)),
    names.map(lambda name: (f"refused by {name}, for now", ReasonClass.OTHER)),
)
tails = st.sampled_from(
    ["", ".", "..", ". not found", ". preemption: 0/1 nodes are available: 1 x"]
)


@quick
@given(noise)
def test_any_text_is_read_and_no_clause_is_blank(text):
    scale_up = parse_scale_up(text)
    assert all(reason.raw.strip() for reason in parse(text).reasons)
    assert scale_up is None or scale_up.autoscaler in ("Cluster Autoscaler", "Karpenter")


@quick
@given(st.integers(0, 5000), st.lists(st.tuples(st.integers(1, 5000), clauses), max_size=6), tails)
def test_any_histogram_comes_back_whole(total, histogram, tail):
    expected = [(f"{count} {text}", count, kind) for count, (text, kind) in histogram]
    listed = ", ".join(raw for raw, _, _ in expected)

    verdict = parse(f"0/{total} nodes are available: {listed}{tail}")

    assert verdict.total_nodes == total
    assert [(r.raw, r.node_count, r.kind) for r in verdict.reasons] == expected
