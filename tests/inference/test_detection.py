import numpy as np

from appliance.accelerators.cpu import Cpu
from appliance.inference.detection import BUDGET_HZ, MAX_BURST
from models.synthetic.figures.routine import Routine
from models.synthetic.nuisances.walker import Walker
from tests.support import figures
from tests.support.scenery import Watch, block, walking


def test_an_empty_scene_costs_no_pass():
    watch = Watch()
    watch.play(30)
    assert watch.stage.detector.passes == 0


def test_something_that_blinks_for_ever_is_inspected_ever_more_seldom():
    watch, lamp, passes = Watch(), block((0.5, 0.6), size=(0.02, 0.03)), []
    for _ in range(60):
        watch.play(0.5, lamp)
        watch.play(0.5)
        passes.append(watch.stage.detector.passes)
    assert passes[9] > 0
    assert passes[-1] - passes[-21] <= 2


def test_a_crowd_stays_within_the_budget():
    watch, small = Watch(), Walker(height=0.16)
    places = [(0.03 + 0.11 * column, 0.3 + 0.22 * row) for column in range(7) for row in range(4)]
    watch.play(5, *(walking((x, y), (x + 0.27, y), small) for x, y in places))
    assert MAX_BURST < watch.stage.detector.passes <= MAX_BURST + 5 * BUDGET_HZ


def test_the_detector_names_a_rendered_walker_whose_track_ends_when_they_leave():
    watch, kinds = Watch(accelerator=Cpu()), set()
    walker = Routine(np.random.default_rng(0), x=-3.2, heading=90).rest(0.5).walk(7)
    for picture in (*figures.film(walker), *[figures.room()] * 30):
        watch.show(picture)
        kinds |= {track.kind for track in watch.tracks}
    assert kinds - {"other"} == {"person"}
    assert watch.tracks == ()
