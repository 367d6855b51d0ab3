"""The product with one more rule, which does what a cue file beside the video says.

    python -m tests.support.staged run CONFIG

Tests of delivery then need not wait for anyone to fall, and do not depend on the model.
"""

import time
from collections import deque
from itertools import count
from pathlib import Path

from appliance.cli import main
from tests.support.videos import scene, write_video

STAGED = "tests.support.staged"
CHURN_FRAMES = 3


class Stage:
    """A looped video of an empty room, and its cue."""

    def __init__(self, folder, name="front", size=(160, 120), seconds=2, **how):
        folder.mkdir(parents=True, exist_ok=True)
        self.video = folder / f"{name}.mp4"
        write_video(self.video, [scene(0, size)] * 15 * seconds, options={"g": "15"}, **how)
        self.cue("")

    def camera(self, **more):
        return {"source": self.video, "loop": True, "events": ["action"], **more}

    def cue(self, words):
        """Actions that are going on; or `fault`, `hang`, `crawl`, or `churn N` for N a frame."""
        draft = self.video.with_suffix(".draft")
        draft.write_text(words)
        draft.replace(self.video.with_suffix(".cue"))


class CuedRule:
    def __init__(self, video):
        self._cue = Path(video).with_suffix(".cue")
        self._keys = count()
        self._churning = deque(maxlen=CHURN_FRAMES)
        self._remainder = 0.0

    def observe(self, observation):
        from appliance.rules.base import Finding, RuleResult

        while (words := self._cue.read_text().split()) == ["hang"]:
            time.sleep(0.05)
        if words == ["fault"]:
            raise ZeroDivisionError
        if words == ["crawl"]:
            time.sleep(0.6)
            words = []
        active = [(word, word) for word in words]
        if words[:1] == ["churn"]:
            new, self._remainder = divmod(self._remainder + float(words[1]), 1)
            self._churning.append([(next(self._keys), "fall") for _ in range(int(new))])
            active = [each for of_frame in self._churning for each in of_frame]
        return RuleResult(
            [
                Finding("action", ("cued", key), label, observation.time_s, 0.9, "on cue")
                for key, label in active
            ]
        )


def add_cued_detector(set_attribute=setattr, cue=None):
    """`cue` is the file, for a source that is none."""
    from appliance.rules.registry import RuleRegistry

    real = RuleRegistry.configure
    set_attribute(
        RuleRegistry,
        "configure",
        lambda self, settings: [*real(self, settings), CuedRule(cue or settings.source)],
    )


# A worker process imports the main module under the second name.
if __name__ in ("__main__", "__mp_main__"):
    add_cued_detector()
if __name__ == "__main__":
    main()
