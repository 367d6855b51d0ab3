"""What a track is, from the detector's scores over time: a one-sided CUSUM for each class.

The detector's silence counts against no label, since someone who lies down or sits in the dark
scores low. Only another class does.
"""

from appliance.observation import CLASSES, ObjectClass

# Each pass adds a class's lead over its best rival, or over this score, which furniture reaches.
BACKGROUND_SCORE = 0.3
# A still picture is weak evidence, and leaves make shapes of every kind. These are the scores to
# beat until a track has travelled; among clutter; and where dynamic background only stirs.
STILL_BACKGROUND_SCORE = 0.4
CLUTTER_BACKGROUND_SCORE = 0.5
DYNAMIC_BACKGROUND_SCORE = 0.55
# A detection starts a track from the first of these scores. Furniture seldom reaches the second.
MIN_NEW_SCORE = 0.5
VERIFIED_SCORE = 0.65
# What travels in a low box is more often an animal, so its person score has this weight.
LOW_WEIGHT = 0.4
# The sum that names a track, for each of `CLASSES`: a few weak detections, or one or two sure ones.
NAMING_EVIDENCE = (0.55, 0.8, 0.8)
# The sum from which the label is sure. Someone who crawls may look like an animal, and is not
# watched for falls once that is sure, so it takes more. A sure person stays one. Sums are capped
# this far above, so that a track which has passed from a bicycle to a walker is soon put right.
SURE_EVIDENCE = (2.0, 0.8, 3.0)
MAX_EXCESS = 0.5
# The mean scores are of about so many passes.
MEAN_PASSES = 12
# The action model knows a person by their movement, but takes most animals for one. So it names
# a track only from this score, and if the detector's mean score leans the same way.
MIN_VOTE = 0.7
MIN_VOTE_PASSES = 3
MIN_VOTE_SUPPORT = 0.12
MIN_VOTE_LEAD = 2.0


class ClassEvidence:
    def __init__(self) -> None:
        self.label: ObjectClass | None = None
        self.latest: ObjectClass | None = None
        """The best class of its last detection."""
        self.is_sure = False
        self.passes = 0
        self.scores = [0.0] * len(CLASSES)
        """The mean score of each class, in which a miss counts as 0."""
        self._sums = [0.0] * len(CLASSES)

    @property
    def score(self) -> float:
        """The confidence in the label, or in there being none: from 0.5 to 1 with the evidence."""
        if self.label is None:
            return 1 - max(self.scores)
        evidence = self._sums[CLASSES.index(self.label)]
        return 1 - 0.5 / (1 + evidence) ** 2

    def add(self, scores: tuple[float, ...], baseline: float, is_low: bool = False) -> None:
        self.passes += 1
        for index, score in enumerate(scores):
            self.scores[index] += (score - self.scores[index]) / min(self.passes, MEAN_PASSES)
            rival = max(*scores[:index], *scores[index + 1 :])
            is_silent = CLASSES[index] == self.label and rival < baseline
            if not (self.is_sure and self.label == "person"):
                lead = score - max(rival, baseline)
                if CLASSES[index] == "person" and is_low and lead > 0:
                    lead *= LOW_WEIGHT
                self._sums[index] = max(
                    self._sums[index] + (max(lead, 0) if is_silent else lead), 0
                )
        if any(scores):
            self.latest = CLASSES[scores.index(max(scores))]
        caps = (sure + MAX_EXCESS for sure in SURE_EVIDENCE)
        self._sums = list(map(min, self._sums, caps))
        best = self._sums.index(max(self._sums))
        if self._sums[best] >= NAMING_EVIDENCE[best]:
            self.label = CLASSES[best]
        if self.label:
            index = CLASSES.index(self.label)
            self.is_sure = self._sums[index] >= SURE_EVIDENCE[index]

    def vote(self, person_score: float) -> None:
        person, *others = self.scores
        is_supported = person >= max(MIN_VOTE_SUPPORT, MIN_VOTE_LEAD * max(others))
        if (
            self.label is None
            and self.passes >= MIN_VOTE_PASSES
            and person_score >= MIN_VOTE
            and is_supported
        ):
            self.label = "person"
