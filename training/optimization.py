"""The optimisation loop that the encoder and the adapter share."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

_WARMUP_SHARE = 0.05
_MAX_GRADIENT_NORM = 1.0  # without clipping, the adapter diverges
_REPORT_INTERVAL = 20  # steps


@dataclass(frozen=True, slots=True, kw_only=True)
class Schedule:
    epochs: int
    resume: bool  # start from the shipped weights instead of the base model's


def fit[Batch](
    parameter_groups: list[dict[str, object]],
    batches: Sequence[Batch],
    compute_loss: Callable[[Batch], torch.Tensor],
) -> None:
    """Take one AdamW step for each batch, with a learning rate that warms up and then decays linearly to 0."""
    optimizer = torch.optim.AdamW(parameter_groups, weight_decay=0.01, fused=True)
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    warmup_steps = _WARMUP_SHARE * len(batches)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / warmup_steps, 1 - step / len(batches))
    )
    start_time, loss_sum = time.monotonic(), 0.0
    for step, batch in enumerate(batches, 1):
        loss = compute_loss(batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        loss_sum += loss.item()
        if step % _REPORT_INTERVAL == 0:
            elapsed = time.monotonic() - start_time
            print(
                f"step {step}/{len(batches)}: loss {loss_sum / _REPORT_INTERVAL:.3f}, {elapsed:.0f} s",
                flush=True,
            )
            loss_sum = 0.0
