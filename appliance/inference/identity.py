"""Settles what kind of thing a track is, from all the samples of its life."""

from appliance.inference.heads import KINDS, blend
from appliance.observation import Kind

_MOST_SAMPLES = 25
# A track is "other" until it is this surely something else, and surer while it is new.
_SURE_KINDS = (0.45, 0.4, 0.7)
_EARLY_DOUBT = 0.6
_PERSON, _UNSURE = KINDS.index("person"), KINDS.index("other")
# Below this a kind is withdrawn, even if no other is sure.
_LEAST_KIND = 0.3
# The first samples of a track show a piece of it, at the edge of the picture.
_ARRIVING_SAMPLES = 5
# A settled kind changes only when another leads it by this much.
_MARGIN = 0.15
# Someone who keeps still looks much like furniture, so such samples count for little.
_STILL_WEIGHT = 0.1
# In picture heights. Up to the first, a nearer look outweighs a farther one. Under the second
# the network has little to go on, and people are told by being upright and wholly in view.
_PLAIN_SIZE = 0.3
_SMALL_SIZE = 0.14
_WIDEST_PERSON = 0.95
_UNLIKELY = 0.3
_BORDER = 0.005


class Identity:
    def __init__(self) -> None:
        self.evidence = 0.0
        """How many samples' worth it rests on."""
        self._samples = 0
        self._largest = 0.0
        self._index = _UNSURE
        self._scores = [0.0] * len(KINDS)

    @property
    def kind(self) -> Kind:
        return KINDS[self._index]

    @property
    def score(self) -> float:
        return self._scores[self._index]

    @property
    def person_score(self) -> float:
        return self._scores[_PERSON]

    def add(
        self, kinds: list[float], box: tuple[float, ...], aspect: float, warmth: float, moving: bool
    ) -> None:
        """`box` is as a course keeps it."""
        self._samples += 1
        weight = warmth * (1.0 if moving else _STILL_WEIGHT)
        weight *= min(self._samples / _ARRIVING_SAMPLES, 1) ** 2
        if (size := min(max(box[2:]), _PLAIN_SIZE)) > self._largest:
            self.evidence *= (self._largest / size) ** 2
            self._largest = size
        if size < _SMALL_SIZE and not _is_upright_and_whole(box, aspect):
            kinds = kinds.copy()
            kinds[_UNSURE] += (1 - _UNLIKELY) * kinds[_PERSON]
            kinds[_PERSON] *= _UNLIKELY
        weight *= size / self._largest
        self.evidence = min(self.evidence + weight, _MOST_SAMPLES)
        self._scores = blend(self._scores, kinds, weight / self.evidence)
        self._choose()

    def _choose(self) -> None:
        best = max(self._scores)
        leader = self._scores.index(best)
        needed = _SURE_KINDS[leader] + _EARLY_DOUBT / (1 + self.evidence)
        if best >= needed and best > self.score + _MARGIN:
            self._index = leader
        elif self.score < _LEAST_KIND:
            self._index = _UNSURE


def _is_upright_and_whole(box: tuple[float, ...], aspect: float) -> bool:
    x, y, width, height = box
    gap = min(min(x, aspect - x) - width / 2, min(y, 1 - y) - height / 2)
    return width <= _WIDEST_PERSON * height and gap > _BORDER
