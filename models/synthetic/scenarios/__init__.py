"""What rendered people do: falls, fights, and everything that could be taken for one."""

from collections.abc import Callable

import numpy as np

from models.synthetic.scenarios import everyday, floor, together
from models.synthetic.scenarios.scenario import Scenario

SCENARIOS: dict[Callable[[np.random.Generator], Scenario], float] = {
    floor.fall: 22,
    floor.lie_on_floor: 5,
    floor.lie_on_bed: 4,
    floor.get_up: 4,
    everyday.sit: 6,
    everyday.flop: 8,
    everyday.stay_seated: 7,
    everyday.stoop: 9,
    everyday.gesture: 4,
    everyday.improvise: 6,
    together.fall_in_company: 10,
    together.travel: 14,
    together.company: 4,
    together.meet: 3,
    together.mingle: 4,
    together.fight: 10,
}
"""With how often each is rendered."""
