"""What all accelerators share: both networks run through one call."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Protocol

from appliance.frame import Image
from appliance.inference.model import NETWORKS, Embedding, Network, State, Tensor

Pass = tuple[list[Tensor], State]
"""A network's `OUTPUTS` in order, as floats and without the batch axis, and its next state."""


class Graph(Protocol):
    """One network, loaded by one library."""

    def run(self, crop: Image, state: State | None) -> Pass: ...


class Backend(ABC):
    """An `Accelerator`, given `run`."""

    networks: tuple[Network, ...] = NETWORKS
    """Those that it can run."""

    @property
    @abstractmethod
    def name(self) -> str:
        """Of what runs the TSM just now."""

    def name_for(self, network: Network) -> str:
        return self.name

    @abstractmethod
    def run(self, network: Network, crop: Image, state: State | None) -> Pass: ...

    def infer(self, crop: Image, state: State | None) -> tuple[Embedding, State]:
        (embedding,), state = self.run("tsm", crop, state)
        return embedding, state

    def detect(self, crop: Image) -> tuple[Tensor, Tensor]:
        (logits, log_distances), _ = self.run("detector", crop, None)
        return logits, log_distances

    def close(self) -> None:  # noqa: B027
        """Releases whatever it holds besides memory."""


class Graphs(Backend):
    """The networks that one device has loaded. Not thread-safe."""

    def __init__(self, name: str, graphs: Mapping[Network, Graph]) -> None:
        self._name, self._graphs = name, graphs
        self.networks = tuple(graphs)

    @property
    def name(self) -> str:
        return self._name

    def run(self, network: Network, crop: Image, state: State | None) -> Pass:
        return self._graphs[network].run(crop, state)
