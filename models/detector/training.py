"""The training loop. It ends at a time of day, and resumes from its checkpoint."""

import copy
import io
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from appliance.inference.object_detector import CROP_PX
from appliance.storage import write_atomically
from models.detector.network import Detector
from models.detector.sampling import Batch, Sampler
from models.training.muon import Muon

CHECKPOINT = "checkpoint.pt"
_LEARNING_RATE = 1.5e-3
# The backbone has less to learn than the pyramid, and more to forget.
_BACKBONE_RATE = 0.4
_WEIGHT_DECAY = 0.03
_WARM_UP_STEPS = 60
_BOX_WEIGHT = 1.5
_BED_WEIGHT = 2.0
# Few cells are on a bed.
_ON_BED_WEIGHT = 3.0
_AVERAGED_SHARE = 0.05
# For this share of the time crops are smaller, and nearly twice as many are seen.
_SMALL_CROP_SHARE, _SMALL_CROP_PX = 0.7, 96
_SAVE_S = 120.0


def load_detector(folder: Path) -> Detector:
    """The exponential moving average of a run's weights."""
    detector = Detector()
    detector.load_state_dict(torch.load(folder / CHECKPOINT, "cpu")["average"])
    return detector.eval()


class Trainer:
    def __init__(
        self, detector: Detector, sampler: Sampler, dtype: torch.dtype, batch_crops: int = 48
    ) -> None:
        self.detector, self.average = detector.train(), copy.deepcopy(detector).eval()
        self.steps, self.progress = 0, 0.0
        self._sampler, self._dtype, self._batch_crops = sampler, dtype, batch_crops
        self._optimizers = [
            (optimizer, rate)
            for rate, parts in (
                (_BACKBONE_RATE, [detector.blocks]),
                (1.0, [detector.levels, detector.head, detector.output]),
            )
            for optimizer in _optimizers([w for part in parts for w in part.parameters()])
        ]

    def step(self) -> tuple[float, float]:
        """Learns from one batch, and gives its class and box losses."""
        size_px = _SMALL_CROP_PX if self.progress < _SMALL_CROP_SHARE else CROP_PX
        rng = np.random.default_rng(self.steps)
        placements = self._sampler.placements(rng, self._batch_crops, size_px)
        batch = self._sampler.crops(rng, placements, size_px)
        logits, log_distances = self.detector(torch.from_numpy(batch.crops), self._dtype)
        logits, bed_logits = logits[..., :-1], logits[..., -1]
        class_loss, box_loss = losses(logits, log_distances, batch)
        loss = class_loss + _BOX_WEIGHT * box_loss + _BED_WEIGHT * bed_loss(bed_logits, batch)
        self.detector.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.detector.parameters(), 5.0, foreach=True)
        self.steps += 1
        schedule = min(self.steps / _WARM_UP_STEPS, 1) * min(1.4 * (1 - self.progress), 1)
        for optimizer, rate in self._optimizers:
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * rate * schedule
            with torch.autocast("cpu", enabled=self._dtype == torch.bfloat16):
                optimizer.step()
        false_scores = logits.detach().sigmoid().numpy() * (batch.counted > 0) * (batch.heat == 0)
        self._sampler.mine(placements, false_scores.max((1, 2, 3)).tolist())
        self._update_average(1 / (_AVERAGED_SHARE * self.steps + 1))
        return class_loss.item(), box_loss.item()

    def save(self, folder: Path) -> None:
        saved = {
            "steps": self.steps,
            "progress": self.progress,
            "detector": self.detector.state_dict(),
            "average": self.average.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer, _ in self._optimizers],
        }
        torch.save(saved, content := io.BytesIO())
        write_atomically(folder / CHECKPOINT, content.getvalue())

    def resume(self, folder: Path) -> None:
        saved = torch.load(folder / CHECKPOINT, "cpu")
        self.steps, self.progress = saved["steps"], saved["progress"]
        self.detector.load_state_dict(saved["detector"])
        self.average.load_state_dict(saved["average"])
        for (optimizer, _), state in zip(self._optimizers, saved["optimizers"], strict=True):
            optimizer.load_state_dict(state)

    def run(self, folder: Path, seconds: float) -> Iterator[str]:
        """Spreads what is left of the schedule over this much wall-clock time.

        Yields a line of progress at each checkpoint.
        """
        began_s, first_progress = time.monotonic(), self.progress
        while self.progress < 1:
            since_s, since_cpu_s, seen = time.monotonic(), time.process_time(), []
            while self.progress < 1 and time.monotonic() - since_s < _SAVE_S:
                seen.append(self.step())
                spent = min((time.monotonic() - began_s) / seconds, 1)
                self.progress = 1 - (1 - first_progress) * (1 - spent)
            self.save(folder)
            crops, (class_loss, box_loss) = len(seen) * self._batch_crops, np.mean(seen, 0)
            yield (
                f"{self.progress:.1%}, step {self.steps}: class loss {class_loss:.3f}, "
                f"box loss {box_loss:.3f}; {crops / (time.monotonic() - since_s):.0f} crops/s, "
                f"{crops / (time.process_time() - since_cpu_s):.0f} per CPU second"
            )

    @torch.no_grad()
    def _update_average(self, share: float) -> None:
        states = self.average.state_dict().values(), self.detector.state_dict().values()
        for kept, now in zip(*states, strict=True):
            if kept.is_floating_point():
                kept.lerp_(now, share)


def _optimizers(weights: list[Tensor]) -> list[torch.optim.Optimizer]:
    """Muon for the hidden 1x1 convolutions, and AdamW for filters, norms and the output."""
    learnt = [w for w in weights if w.requires_grad]
    hidden = {w: None for w in learnt if w.shape[2:] == (1, 1) and len(w) >= 16}
    rest = [w for w in learnt if w not in hidden]
    return [Muon(hidden, _WEIGHT_DECAY), torch.optim.AdamW(rest, weight_decay=0, fused=True)]


def losses(logits: Tensor, log_distances: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """Quality focal loss (Li et al., 2020) on the heat maps, and GIoU loss on the boxes."""
    heat, counted, wanted, box_weights = map(torch.from_numpy, batch[1:5])
    entropy = functional.binary_cross_entropy_with_logits(logits, heat, reduction="none")
    focal = entropy * (logits.sigmoid() - heat).square() * counted
    # Where there is an object, a softmax across the classes tells a person from an animal.
    confusion = -(heat.square() * logits.log_softmax(-1)).sum()
    class_loss = (4 * focal.sum() + confusion) / heat.sum().clamp(min=len(heat))
    found = log_distances.clamp(max=4).exp()

    def area(distances: Tensor) -> Tensor:
        return (distances[..., 0] + distances[..., 2]) * (distances[..., 1] + distances[..., 3])

    shared, hull = area(torch.minimum(found, wanted)), area(torch.maximum(found, wanted))
    union = area(found) + area(wanted) - shared
    giou = shared / union - (hull - union) / hull
    box_loss = ((1 - giou) * box_weights).sum() / box_weights.sum().clamp(min=1)
    return class_loss, box_loss


def bed_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Cross-entropy, over the cells that are known to be on a bed or off one."""
    mask = torch.from_numpy(batch.beds)
    weights = (mask == 0) + _ON_BED_WEIGHT * (mask == 1)
    return functional.binary_cross_entropy_with_logits(logits, mask.clamp(min=0), weights)
