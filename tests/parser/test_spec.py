import json
from dataclasses import asdict
from pathlib import Path

import pytest

from bot.parser import parse

SPEC = Path(__file__).with_name("spec.jsonl")


@pytest.mark.parametrize(
    "row", [json.loads(line) for line in SPEC.read_text().splitlines()], ids=lambda r: r["message"]
)
def test_specified_message(row):
    verdict = parse(row["message"])

    assert verdict.total_nodes == row["total_nodes"]
    for reason, expected in zip(verdict.reasons, row["reasons"], strict=True):
        actual = asdict(reason) | {"class": reason.kind}
        for field in {"resource", "taint_key", "taint_value", *expected}:
            assert actual[field] == expected.get(field)
