"""Everything that follows from what is known, worked out once for each lesson."""

from appliance.anomaly.cues import APPEARANCE, MOVEMENT_CUES, Cue, Scale
from appliance.anomaly.likeness import Pardons
from appliance.anomaly.memory import Knowledge
from appliance.anomaly.usual import Usual, hour_surprises

# Against fewer looks than this, every newcomer is unlike the rest.
LEAST_SIGHTINGS = 100


class Standards:
    def __init__(
        self,
        known: Knowledge,
        alarms_a_day: float,
        earlier: "Standards | None",
        ongoing: frozenset[str] = frozenset(),
    ) -> None:
        """The incidents whose ids are in `ongoing` suppress nothing yet."""
        self.known, self.ongoing = known, ongoing
        self.usual = Usual(known.habits)
        self.hours = hour_surprises(known.habits)
        self.pardons: Pardons = (
            earlier.pardons
            if earlier and earlier.known.incidents is known.incidents and earlier.ongoing == ongoing
            else Pardons(each for name, each in known.incidents.items() if name not in ongoing)
        )
        self.scales: dict[Cue, Scale] = {}
        self.ready: set[Cue] = set()
        for cues, experience in (
            (MOVEMENT_CUES, known.habits.experience),
            ((APPEARANCE,), known.gallery.experience),
        ):
            for cue, peaks in zip(cues, experience.peaks, strict=True):
                self.scales[cue] = Scale.of(cue, peaks, experience, alarms_a_day)
            if experience.progress == known.habits.experience.progress == 1:
                self.ready.update(cues)
        if known.gallery.weights.sum() < LEAST_SIGHTINGS:
            self.ready.discard(APPEARANCE)
