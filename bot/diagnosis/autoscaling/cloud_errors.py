"""The two kinds of error with which a cloud refuses a machine."""

import re

_QUOTA = re.compile(r"quota|limit ?exceeded|vcpu limit", re.IGNORECASE)
_STOCK = re.compile(
    r"capacity|stockout|exhausted|resources|allocation|cannot provision", re.IGNORECASE
)


def is_over_quota(error: str) -> bool:
    return bool(_QUOTA.search(error))


def is_out_of_stock(error: str) -> bool:
    """Karpenter calls a reached quota insufficient capacity too, so that is ruled out first."""
    return bool(_STOCK.search(error)) and not is_over_quota(error)
