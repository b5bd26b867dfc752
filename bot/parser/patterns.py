"""How the parser's patterns are compiled.

Parsing stays linear as long as each pattern keeps one rule: an open-ended run is possessive
(`++`, `*+`), and is tried either from one place only or up to the next separator only.
"""

import re

# Bounded, because int() refuses very long digit strings.
NUMBER = r"\d{1,9}"


def pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.ASCII | re.IGNORECASE | re.MULTILINE)
