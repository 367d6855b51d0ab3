import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.anomaly import store
from appliance.anomaly.features import Features
from appliance.anomaly.model import SceneModel
from appliance.anomaly.scorer import AnomalyScorer

points = st.tuples(st.floats(0, 1.05), st.floats(0, 1.05), st.floats(-50, 50), st.floats(-50, 50))
steps = st.tuples(
    st.sampled_from([0, 0.1, 0.1, 1, 10]),
    st.none() | st.integers(0, 23),
    st.lists(points, max_size=4),
    st.integers(1, 12),
)


def samples(script):
    time_s = 0.0
    for step_s, hour, rows, repeats in script:
        table = np.array(rows, np.float32).reshape(-1, 4)
        for _ in range(repeats):
            time_s += step_s or 0.1
            yield Features(time_s, step_s, hour, table[:, :2], table[:, 2:])


@settings(max_examples=30)
@given(st.lists(steps, max_size=8), st.lists(steps, max_size=8))
def test_any_movement_gives_sound_alarms_and_state(taught, shown):
    model = SceneModel()
    learner = AnomalyScorer(model, 1, all_normal=True)
    assert not any(learner.step(sample) for sample in samples(taught))
    learner.finish_window()
    assert model.known.histograms.peak_statistics.progress == 1

    scorer = AnomalyScorer(model, 1)
    for sample in samples(shown):
        for alarm in scorer.step(sample):
            assert alarm.since_s <= sample.time_s
            assert alarm.box.area > 0
            assert "nan" not in alarm.reason
        assert scorer.margin < math.inf
    store.decode_scene(store.encode_scene(model.known))
