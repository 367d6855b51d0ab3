"""How far the outbox has got. It is stored with every change."""

from dataclasses import dataclass, field


@dataclass
class Progress:
    last: int = 0
    sealed: int = 0
    """Entries up to here may have been sent, so they never change and are never dropped."""
    accepted: int = 0
    depth: int = 0
    dropped: int = 0
    corrections: list[tuple[str, int, int, float]] = field(default_factory=list)
    """A boot, the entries after one number up to another, and their true epoch."""
    alive: tuple[str, float] = ("", 0.0)
    """The boot and the time of the last commit."""
