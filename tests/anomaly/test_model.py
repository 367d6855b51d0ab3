import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from appliance.anomaly.model import (
    HALF_LIFE_S,
    MAX_EMBEDDINGS,
    Gallery,
    MotionHistograms,
    PeakStatistics,
    SceneModel,
    SceneStatistics,
)


def test_old_counts_decay():
    old = MotionHistograms(speeds=np.ones_like(MotionHistograms().speeds))
    later = MotionHistograms(
        peak_statistics=PeakStatistics(
            MotionHistograms().peak_statistics.peaks, watched_s=HALF_LIFE_S
        )
    )
    np.testing.assert_allclose(old.merge(later).speeds, 0.5)


def test_rare_embedding_outlives_thousands_of_common_ones():
    random = np.random.default_rng(0)

    def sightings(centre, count):
        embeddings = centre + 0.1 * random.random((count, 32), np.float32)
        return Gallery(
            embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True), np.ones(count)
        )

    day, night = np.eye(2, 32, dtype=np.float32)
    gallery = sightings(night, 1)
    for _ in range(100):
        gallery = gallery.merge(sightings(day, 40))
        assert len(gallery.embeddings) <= MAX_EMBEDDINGS
    assert (gallery.embeddings @ night).max() > 0.9
    assert gallery.weights.sum() == 4001


def watched(seconds):
    peaks = PeakStatistics(MotionHistograms().peak_statistics.peaks, watched_s=seconds)
    return SceneStatistics(MotionHistograms(peak_statistics=peaks))


@given(st.lists(st.sampled_from(["add", "reset", "detach", "save", "reattach"]), max_size=30))
def test_no_update_is_lost_or_counted_twice_while_a_copy_is_saved(script):
    model, detached, stored, expected_s = SceneModel(), None, SceneStatistics(), 0
    for action in [*script, "reattach"]:
        if action == "add":
            model.add(watched(1))
            expected_s += 1
        elif action == "reset":
            model.reset()
            expected_s = 0
        elif action == "detach" and not detached:
            detached = model.detach()
        elif action == "save" and detached:
            detached.mark_saved(stored := detached.merged_into(stored))
        elif action == "reattach" and detached:
            model.reattach(detached)
            detached = None
        assert model.known.histograms.peak_statistics.watched_s == expected_s
    assert model.merged_into(stored).histograms.peak_statistics.watched_s == expected_s
