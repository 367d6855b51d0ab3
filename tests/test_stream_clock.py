import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.stream_clock import StreamClock


@given(st.lists(st.tuples(st.floats(0.001, 1e4), st.booleans()), max_size=30))
def test_stream_clock_rises_and_maps_back_to_the_frames(steps):
    clock, frames_s = StreamClock(), [0.0]
    times_s = [clock.advance(0.0, after_break=False)]
    for step_s, after_break in steps:
        frames_s.append(frames_s[-1] + step_s)
        times_s.append(clock.advance(frames_s[-1], after_break))
        assert 0 < times_s[-1] - times_s[-2] <= (0.22 if after_break else step_s + 1e-6)
    assert [clock.frame_time_s(each) for each in times_s] == pytest.approx(frames_s, abs=1e-6)
