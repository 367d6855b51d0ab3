"""One measured number, with the bounds that CI holds it to."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    @property
    def holds(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    def __str__(self) -> str:
        bounds = {"at least": self.at_least, "at most": self.at_most}
        notes = [f"{word} {bound:g}" for word, bound in bounds.items() if bound is not None]
        remarks = "; ".join(filter(None, [*notes, self.detail]))
        line = f"{'ok  ' if self.holds else 'MISS'} {self.name}: {self.value:.4g}"
        return f"{line} ({remarks})" if remarks else line
