from dataclasses import replace

import pytest

from appliance.rules.base import NO_FINDINGS
from appliance.rules.fall import HeightMap
from tests.support.recognised import MIDDLE, Stage, mover


class Noting(HeightMap):
    def observe(self, observation):
        self.note(observation)
        return NO_FINDINGS


@pytest.mark.parametrize(("own_heights", "is_walker"), [(0.25, False), (0.35, True)])
@pytest.mark.parametrize("way", [(9 / 16, 0), (0, 1)])
def test_travel_is_the_same_across_a_wide_picture_as_down_it(way, own_heights, is_walker):
    dx, dy = (own_heights * MIDDLE.height * share for share in way)
    origin = replace(MIDDLE, left=MIDDLE.left - dx, top=MIDDLE.top - dy)
    Stage(statures := Noting()).play(1, mover("walk", origin=origin))
    assert (statures.least_at(MIDDLE) == MIDDLE.height) == is_walker
