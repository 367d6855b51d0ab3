"""One measured number, with the bounds that fail a run and the target that does not."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    _: KW_ONLY
    at_least: float | None = None
    at_most: float | None = None
    target: float | None = None
    """A minimum if `at_least` is given, and otherwise a maximum."""
    detail: str = ""

    @property
    def holds(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    @property
    def meets_target(self) -> bool:
        if self.target is None:
            return True
        return self.value <= self.target if self.at_least is None else self.value >= self.target

    def __str__(self) -> str:
        bounds = {"at least": self.at_least, "at most": self.at_most}
        notes = [f"{words} {bound:.4g}" for words, bound in bounds.items() if bound is not None]
        if self.target is not None:
            notes.append(f"target {self.target:.4g} {'met' if self.meets_target else 'MISSED'}")
        remarks = "; ".join(filter(None, [*notes, self.detail]))
        line = f"{'ok  ' if self.holds else 'FAIL'} {self.name}: {self.value:.4g}"
        return f"{line} ({remarks})" if remarks else line


def percent_right(name: str, outcomes: Mapping[str, bool]) -> Figure:
    """`outcomes` are by the name of their clip, and the detail names the misses."""
    missed = [clip for clip, is_right in outcomes.items() if not is_right]
    right = len(outcomes) - len(missed)
    detail = f"{right} of {len(outcomes)}" + (f"; missed {', '.join(missed)}" if missed else "")
    return Figure(f"{name}, %", 100 * right / len(outcomes), detail=detail)


def as_missed(right: Figure) -> Figure:
    """The rest of a `percent_right`."""
    return Figure(right.name.replace(", %", ", missed, %"), 100 - right.value, detail=right.detail)


def faults(name: str, found: Sequence[str], clips: int) -> Figure:
    """Counts and names what should not have happened."""
    return Figure(name, len(found), detail="; ".join([f"{clips} clips", *found]))
