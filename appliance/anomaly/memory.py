"""Everything a camera knows, and the part of it that is not on disk yet."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from appliance.anomaly.gallery import Gallery
from appliance.anomaly.habits import Habits
from appliance.anomaly.likeness import Likeness

MOST_INCIDENTS = 200
"""Of those that were marked normal, and as many again of the others."""


@dataclass(frozen=True, eq=False)
class Knowledge:
    """It adds up, so a lesson, an hour's learning and a whole life are all the same type."""

    habits: Habits = field(default_factory=Habits)
    gallery: Gallery = field(default_factory=Gallery)
    incidents: Mapping[str, Likeness] = field(default_factory=dict)
    """By event id, oldest first."""

    def then(self, later: "Knowledge") -> "Knowledge":
        incidents = self.incidents
        if later.incidents:
            incidents = _latest({**incidents, **later.incidents})
        habits, gallery = self.habits.then(later.habits), self.gallery.then(later.gallery)
        return Knowledge(habits, gallery, incidents)


class Memory:
    def __init__(self, known: Knowledge | None = None) -> None:
        self.known = known or Knowledge()
        self.unsaved: Knowledge | None = None
        self.starts_afresh = False
        """What is on disk is of another view, so `unsaved` replaces it."""

    def add(self, news: Knowledge) -> None:
        self.known = self.known.then(news)
        self.unsaved = self.unsaved.then(news) if self.unsaved else news

    def forget(self) -> None:
        self.known = self.unsaved = Knowledge()
        self.starts_afresh = True

    def on_top_of(self, stored: Knowledge) -> Knowledge:
        if self.starts_afresh:
            return self.known
        return stored.then(self.unsaved) if self.unsaved else stored

    def saved_as(self, stored: Knowledge) -> None:
        self.known, self.unsaved, self.starts_afresh = stored, None, False


def _latest(incidents: Mapping[str, Likeness]) -> dict[str, Likeness]:
    pardoned = [name for name, each in incidents.items() if each.pardoned]
    others = [name for name, each in incidents.items() if not each.pardoned]
    return {name: incidents[name] for name in pardoned[-MOST_INCIDENTS:] + others[-MOST_INCIDENTS:]}
