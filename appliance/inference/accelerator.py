"""What runs the network."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from appliance.frame import Image

Embedding = NDArray[np.float32]
State = Any
"""What the network remembers of one track. Only the accelerator that made it can read it."""


class Accelerator(Protocol):
    @property
    def name(self) -> str: ...

    def infer(self, crop: Image, state: State | None) -> tuple[Embedding, State]:
        """One pass on a crop of shape (size, size, 3). No state means that a run starts here.

        The results are the caller's to keep, and the given state is left as it was.
        """
