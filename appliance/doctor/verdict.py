"""The outcome of one check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Verdict:
    grade: Literal["ok", "warn", "FAIL"]
    subject: str
    text: str
    """Unless all is well, it ends with the fix."""
