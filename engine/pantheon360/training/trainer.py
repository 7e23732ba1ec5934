"""The training loop, on one device or, under `accelerate launch`, on many."""

import atexit
import gc
import math
from collections.abc import Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from accelerate.state import AcceleratorState
from accelerate.utils import broadcast_object_list

from pantheon360.diffusion.budget import Budget
from pantheon360.diffusion.checkpoint import LATEST, Checkpoint
from pantheon360.diffusion.networks import load_networks
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.files import inside
from pantheon360.neural.device import computing, find_device
from pantheon360.training import weights
from pantheon360.training.examples import Example, Examples
from pantheon360.training.loss import edm_loss
from pantheon360.training.monitor import Monitor
from pantheon360.training.pairs import Pair
from pantheon360.training.recipe import Recipe
from pantheon360.training.run_folder import STATE, Run, writing_run

MOST_GRADIENT = 1.0  # its norm
PATIENCE = timedelta(hours=1)  # of the other processes, while the first saves or samples


def run_training(
    pairs: Sequence[Pair],
    shown: Pair,
    base: Checkpoint,
    folder: Path,
    recipe: Recipe,
    overwrite: bool,
    report: Reporter,
) -> None:
    """`base` carries the settings of the checkpoint to be. `shown` is the pair that sample clips paint."""
    accelerator = _accelerator(recipe)
    report = report if accelerator.is_main_process else SILENT
    with ExitStack() as stack:
        refusal = None
        if accelerator.is_main_process:
            try:
                stack.enter_context(writing_run(folder, Run.of(recipe, pairs, base), overwrite))
            except UserError as error:
                refusal = str(error)
        if refusal := broadcast_object_list([refusal])[0]:
            raise UserError(refusal)
        trainer = Trainer(accelerator, base, recipe)
        state = inside(folder, f"{LATEST}/{STATE}")
        start = trainer.load(state)
        report.note(
            f"Training {sum(each.numel() for each in trainer.parameters.values()):,} weights on {len(pairs)} pairs, "
            f"from step {start:,} to {recipe.steps:,}, on {accelerator.num_processes} x {trainer.networks.device.name}."
        )
        monitor = Monitor(folder, start) if accelerator.is_main_process else None
        if monitor:
            stack.callback(monitor.curves.close)
        stack.enter_context(computing(trainer.networks.device))
        share = Examples(pairs, recipe).batches(start, accelerator.process_index, accelerator.num_processes)
        batches = stack.enter_context(closing(share))
        report.progress("Training", start, recipe.steps)
        for done, batch in enumerate(batches, start + 1):
            figures = trainer.step(done - 1, batch)
            if monitor:
                monitor.log(done, **figures)
                if recipe.sample_every and (done % recipe.sample_every == 0 or done == recipe.steps):
                    report.preview(monitor.sample(done, trainer.networks, base.settings, shown))
                if done == recipe.steps:
                    weights.export(folder, trainer.networks.unet, base)
                elif done % recipe.save_every == 0:
                    monitor.curves.flush()
                    weights.save_state(state, done, trainer.parameters, trainer.optimizer, accelerator.scaler)
                    weights.export(state.parent, trainer.networks.unet, base)
            report.progress("Training", done, recipe.steps)
    accelerator.wait_for_everyone()


def _accelerator(recipe: Recipe) -> Accelerator:
    cuda = torch.cuda.is_available()
    precision = {"auto": "fp16" if cuda else "no", "fp32": "no"}.get(recipe.precision, recipe.precision)
    if precision == "fp16" and not cuda:
        raise UserError("--precision fp16 needs a CUDA GPU. Choose fp32 or bf16.")
    AcceleratorState._reset_state()  # accelerate holds a process to the precision of its first run
    accelerator = Accelerator(
        cpu=not (cuda or torch.backends.mps.is_available()),
        mixed_precision=precision,
        kwargs_handlers=[InitProcessGroupKwargs(timeout=PATIENCE)],
    )
    atexit.register(_leave_process_group)
    if (kind := accelerator.distributed_type.value) not in ("NO", "MULTI_CPU", "MULTI_GPU"):
        raise UserError(f"accelerate is set up for {kind}, but training is data-parallel. Run `accelerate config`.")
    if recipe.batch % accelerator.num_processes:
        raise UserError(f"--batch is {recipe.batch}, which {accelerator.num_processes} processes cannot share evenly.")
    return accelerator


def _leave_process_group() -> None:
    """Its threads can abort a process whose interpreter is already shutting down."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        gc.collect()  # the data-parallel wrapper holds on to the group
        torch.distributed.destroy_process_group()


class Trainer:
    def __init__(self, accelerator: Accelerator, base: Checkpoint, recipe: Recipe) -> None:
        self.accelerator, self.settings, self.recipe = accelerator, base.settings, recipe
        device = find_device()
        # Loaded as for the CPU, so that the UNet's weights are in single precision.
        loaded = load_networks(base, replace(device, kind="cpu"), Budget(), to_train=True)
        self.networks = replace(loaded, device=device)
        for network in (self.networks.vae, self.networks.clip):
            self.networks.ready(network, device.dtype)  # rounded as `generate` has them
        unet = self.networks.unet
        frozen = torch.float32 if accelerator.mixed_precision == "no" else device.dtype
        self.parameters = weights.trainable(unet, recipe.lora, frozen, recipe.seed)
        if recipe.gradient_checkpointing:
            unet.enable_gradient_checkpointing()
        with computing(device), torch.enable_grad():
            self.unet = accelerator.prepare(unet)
        if self.unet is not unet:
            self.unet.dtype = unet.dtype  # which the data-parallel wrapper does not pass on
        self.optimizer = accelerator.prepare(torch.optim.AdamW(self.parameters.values(), fused=True))

    def load(self, state: Path) -> int:
        """Go on from `state` if it is there. Returns the number of finished steps."""
        scaler = self.accelerator.scaler
        start = weights.load_state(state, self.parameters, self.optimizer, scaler) if state.exists() else 0
        if not 0 <= start < self.recipe.steps:
            raise UserError(f"{state}: is at step {start}, outside this run. Delete it to start again.")
        starts = self.accelerator.gather(torch.tensor([start], device=self.accelerator.device))
        if (starts != start).any():
            raise UserError(f"{state}: is not the same on every machine. Put the output folder on a shared disk.")
        return start

    @torch.enable_grad()
    def step(self, step: int, batch: Sequence[Example]) -> dict[str, float]:
        accelerator, size, rate = self.accelerator, self.recipe.micro_batch, self.recipe.rate_at(step)
        total = torch.zeros((), device=accelerator.device)
        for first in range(0, len(batch), size):
            some, is_last = batch[first : first + size], first + size >= len(batch)
            with nullcontext() if is_last else accelerator.no_sync(self.unet):
                loss = edm_loss(self.unet, self.networks, self.settings, some, self.recipe.hole_weight)
                loss = loss * len(some) / len(batch)
                accelerator.backward(loss)
            total += loss.detach()
        mean = accelerator.reduce(total, "mean").item()
        norm = float(accelerator.clip_grad_norm_(self.parameters.values(), MOST_GRADIENT))
        # Half precision's loss scaler expects a gradient to overflow now and then, and skips that step.
        if not math.isfinite(mean) or not (accelerator.scaler or math.isfinite(norm)):
            raise UserError(
                f"Training diverged at step {step + 1}. Go on from the last save with --precision bf16, or start again "
                "with a lower --learning-rate."
            )
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        return {"loss": mean, "gradient_norm": norm, "learning_rate": rate}
