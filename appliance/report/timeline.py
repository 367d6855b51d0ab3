"""Motion and anomaly score over a video of any length, in bounded memory."""

from dataclasses import dataclass, field

MAX_BINS = 32_768
"""A day has bins of 4 s."""
FIRST_BIN_S = 0.25


@dataclass(slots=True)
class Bin:
    frames: int = 0
    moving_frames: int = 0
    peak_anomaly: float | None = None

    def add(self, frames: int, moving_frames: int, anomaly: float | None) -> None:
        self.frames += frames
        self.moving_frames += moving_frames
        if anomaly is not None and (self.peak_anomaly is None or anomaly > self.peak_anomaly):
            self.peak_anomaly = float(anomaly)


@dataclass
class Timeline:
    bin_s: float = FIRST_BIN_S
    duration_s: float = 0.0
    bins: list[Bin] = field(default_factory=list)

    def add(self, time_s: float, is_moving: bool, anomaly: float | None) -> None:
        while (index := int(time_s / self.bin_s)) >= MAX_BINS:
            self._merge_pairs()
        while len(self.bins) <= index:
            self.bins.append(Bin())
        self.bins[index].add(1, bool(is_moving), anomaly)
        self.duration_s = time_s

    @property
    def moving_share(self) -> float:
        frames = sum(part.frames for part in self.bins)
        return sum(part.moving_frames for part in self.bins) / frames if frames else 0.0

    def _merge_pairs(self) -> None:
        for first, second in zip(self.bins[::2], self.bins[1::2], strict=False):
            first.add(second.frames, second.moving_frames, second.peak_anomaly)
        self.bins = self.bins[::2]
        self.bin_s *= 2
