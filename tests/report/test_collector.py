from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.report.collector import MAX_BINS, Timeline

FRAMES = st.tuples(st.floats(0, 100_000), st.booleans(), st.none() | st.floats(0, 50))


@settings(max_examples=15)
@given(st.lists(FRAMES, min_size=1))
def test_merging_bins_loses_no_frame_and_no_peak(frames):
    timeline = Timeline()
    for frame in sorted(frames, key=lambda frame: frame[0]):
        timeline.add(*frame)
    assert len(timeline.bins) <= MAX_BINS
    assert sum(part.frames for part in timeline.bins) == len(frames)
    assert timeline.moving_share == sum(moving for _, moving, _ in frames) / len(frames)
    for time_s, _, anomaly in frames:
        if anomaly is not None:
            assert timeline.bins[int(time_s / timeline.bin_s)].peak_anomaly >= anomaly
