"""StyleGAN2 projection, on a generator with the published architecture and random weights."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from grl_framework.plugin import Context
from grl_plugins.morphers.stylegan import StyleGanOptions
from grl_plugins.morphers.stylegan.generator import load_generator
from grl_plugins.morphers.stylegan.projection import Projector
from tests.benchmarks.gpu.measurement import (
    H100_TF32_FLOPS,
    format_milliseconds,
    get_allocated_bytes,
    measure_calls,
    print_result,
)
from tests.support.random_stylegan import write_random_stylegan
from tests.support.reference_stylegan import ReferenceGenerator


def report_projection(device, weights_directory):
    size, max_channels, step_count = (32, 16, 1) if device == "cpu" else (1024, 512, 10)
    path = write_random_stylegan(weights_directory, size, max_channels) / "ffhq.pkl"
    options = StyleGanOptions(perceptual_size=min(size, StyleGanOptions().perceptual_size))
    context = Context(device, weights=weights_directory)
    initial_bytes = get_allocated_bytes(device)
    targets = torch.rand(options.batch_size, 3, size, size, device=device) * 2 - 1

    projector = Projector(load_generator(path).to(device), options, context)
    batched = measure_calls(lambda: projector(targets, step_count), device, 1, 2)
    with FlopCounterMode(display=False) as counter:
        projector(targets[:1], 1)
    reference_projector = Projector(ReferenceGenerator(path, device), options, context)
    baseline = measure_calls(lambda: reference_projector(targets[:1], step_count), device, 1, 2)

    seconds, baseline_seconds = batched.seconds / step_count / len(targets), baseline.seconds / step_count
    print_result(
        f"StyleGAN2 projection at {size} px, per face and step (batch_size {len(targets)})",
        f"{format_milliseconds(seconds)}, {baseline_seconds / seconds:.2f}× as fast, "
        f"{seconds * options.steps:.1f} s per face, {(batched.peak_bytes - initial_bytes) / 1e9:.1f} GB",
        baseline=f"{format_milliseconds(baseline_seconds)} one image at a time",
        floor=format_milliseconds(counter.get_total_flops() / H100_TF32_FLOPS),
    )
