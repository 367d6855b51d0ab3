import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch", reason="needs PyTorch; install the train extra")

from models.training.muon import Muon, orthogonalized  # noqa: E402


@given(st.integers(2, 40), st.integers(2, 40), st.floats(1e-4, 1e4))
def test_strong_and_weak_directions_come_out_alike(rows, columns, scale):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(rows, columns), full_matrices=False)
    matrix = left * torch.logspace(0, -1.5, len(right)) * scale @ right
    assert left.T @ orthogonalized(matrix) @ right.T == pytest.approx(
        torch.eye(len(right)), abs=0.35
    )


def test_it_steps_as_pytorchs_own_does():
    torch.manual_seed(0)
    start = torch.randn(24, 64)
    ours, theirs = start.clone()[..., None, None], start.clone()
    muon = Muon([ours], weight_decay=0.5)
    muon.param_groups[0]["lr"] = 0.01
    reference = torch.optim.Muon([theirs], 0.01, 0.5, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(5, 24, 64):
        ours.grad, theirs.grad = gradient[..., None, None], gradient
        muon.step()
        reference.step()
    assert (ours.flatten(1) - theirs).norm() < 0.02 * (theirs - start).norm()
