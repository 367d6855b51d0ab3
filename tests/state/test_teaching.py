from appliance.accelerators.cpu import Cpu
from appliance.inference.heads import Heads
from appliance.inference.scheduler import Scheduler
from appliance.state.teaching import observe_clip
from tests.support import figures


def test_clip_gives_the_tracks_and_hints_that_a_camera_has():
    frames, pipeline = figures.frames(figures.film(figures.fallen())), figures.pipeline()
    of_camera = [one for frame in frames if (one := pipeline.step(frame).observation)]
    of_clip = list(observe_clip(frames, Scheduler(Cpu(), Heads.shipped(), is_teaching=True)))
    assert [one.tracks for one in of_clip] == [one.tracks for one in of_camera]
    assert of_clip[-1].hints.pin
