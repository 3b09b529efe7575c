"""Training steps with their data. Two graphs are compiled: the `grl_twins` network and its bare backbone."""

import gc
import time
from functools import cached_property

import torch
from attrs import evolve

from grl_framework.model.device import uses_bfloat16
from grl_framework.plugin import Context
from grl_framework.plugin.discovery import discover
from grl_framework.training.compilation import compile_network, should_compile
from grl_framework.training.data.loader import PairLoader
from grl_framework.training.loop import GPU_STEPS_PER_READ
from grl_framework.training.metrics import StepMetrics
from tests.benchmarks.gpu.measurement import (
    H100_BFLOAT16_FLOPS,
    format_milliseconds,
    get_allocated_bytes,
    measure_calls,
    print_result,
    synchronise_device,
)
from tests.support.minimal_recipe import build_training_session
from tests.support.offline_recipes import load_offline_recipe
from tests.support.reference_wct2 import ReferenceWct2
from tests.support.reference_weights import write_random_wct2

# For 64 pairs of 512 px, of which 32 are restyled, as counted by torch's FlopCounterMode.
_NETWORK_FLOP, _WCT2_FLOP = 18e12, 13e12
_WORKER_COUNT = 8
_STEP_COUNT = 24
_MAX_STEPS = 10_000


class _BatchStream:
    """The batches of a session, with or without style mixup, from one set of workers."""

    def __init__(self, session, worker_count):
        loader = session.loader
        self.uses_style, self._style_mixup = True, loader.style_mixup
        loader = PairLoader(loader.renderer, self._restyle_images, loader.batch_size, loader.batch_offsets)
        self._batches = filter(None, loader.iterate_batches(range(_MAX_STEPS), worker_count))

    def _restyle_images(self, images, *indices):
        return self._style_mixup(images, *indices) if self.uses_style else images

    def build_step_function(self, trainer, distributed, uses_style=True):
        """Return a function that takes one step, and reads the metrics as often as training does."""
        metrics = StepMetrics(distributed)

        def run_step():
            self.uses_style = uses_style
            metrics.add_step(trainer.train_step(next(self._batches)))
            if trainer.step % GPU_STEPS_PER_READ == 0:
                metrics.read_steps(trainer.step, 0)

        return run_step


class TrainingBenchmark:
    """Builds and measures each part once, when a report first needs it."""

    def __init__(self, device, weights_directory, twins_overrides):
        self._device = device
        self._weights_directory = write_random_wct2(weights_directory)
        self._twins_overrides = twins_overrides

    def report_step(self):
        recipe, seconds = self._session.recipe, self._full_step.seconds
        title = (
            f"grl_twins step with its data ({recipe.training.batch_size} pairs of {recipe.faces.size} px, "
            f"micro_batch_size {recipe.runtime.micro_batch_size}, compiled: {self._trainer.is_compiled})"
        )
        print_result(title, format_milliseconds(seconds))
        # The reference WCT2 synchronises for each image, so its time adds to that of the rest of the step.
        image_count = recipe.training.batch_size * recipe.style.probability
        eager_seconds, image_seconds = self._eager_step.seconds, self._measure_reference_wct2().seconds
        baseline_seconds = eager_seconds + image_count * image_seconds
        print_result(
            "Its speed-up",
            f"{baseline_seconds / seconds:.2f}×",
            baseline=(
                f"{format_milliseconds(baseline_seconds)} = {format_milliseconds(eager_seconds)} in float32 "
                f"eager + {image_count:g} × {format_milliseconds(image_seconds)} of reference WCT2"
            ),
            target="3×",
            is_met=baseline_seconds >= 3 * seconds,
            floor=format_milliseconds((_NETWORK_FLOP + _WCT2_FLOP) / H100_BFLOAT16_FLOPS),
        )

    def report_utilisation(self):
        percent = self._full_step.compute_utilisation()
        print_result(
            "GPU busy in the grl_twins step",
            f"{percent:.0f}% ({len(self._full_step.utilisation_samples)} samples)",
            baseline=f"{self._eager_step.compute_utilisation():.0f}% in float32 eager without WCT2",
            target="90%",
            is_met=percent >= 90,
        )

    def report_overhead(self):
        run_step = self._stream.build_step_function(
            self._trainer, self._session.distributed, uses_style=False
        )
        step = measure_calls(run_step, self._device, 3, _STEP_COUNT)
        print_result(
            "grl_twins step with its data, without WCT2",
            f"{format_milliseconds(step.seconds)}, GPU busy {step.compute_utilisation():.0f}%",
        )
        backbone_seconds = measure_calls(self._build_backbone_pass(), self._device, 2, 6).seconds
        print_result(
            "Its time over the bare backbone's",
            f"{step.seconds / backbone_seconds:.2f}×",
            baseline=f"{format_milliseconds(backbone_seconds)} forward and backward, on as many images",
            target="at most 1.3×",
            is_met=step.seconds <= 1.3 * backbone_seconds,
            floor=format_milliseconds(_NETWORK_FLOP / H100_BFLOAT16_FLOPS),
        )

    def report_host_time(self):
        """The launch time is an upper bound: a thread that waits for space in a CUDA queue uses its core."""
        for name, session in (("grl_twins", self._session), ("method", self._build_session("method"))):
            renderer = session.loader.renderer
            pair_count, timings = renderer.pairs_per_plan, []
            for index in range(3):
                synchronise_device(self._device)
                start_time = time.thread_time()
                plan = renderer.planner.plan_pairs(range(index * pair_count, (index + 1) * pair_count))
                planned_time = time.thread_time()
                renderer.render_plan(plan)
                timings.append((planned_time - start_time, time.thread_time() - planned_time))
            planning, launching = (seconds / pair_count for seconds in timings[-1])
            print_result(
                f"Host CPU time per pair of {name}",
                f"{1000 * planning:.2f} ms to plan + {1000 * launching:.2f} ms to launch its rendering",
                baseline="22 to 33 ms, recorded for grl 0.2.0" if name == "method" else None,
                target="at most 3 ms",
                is_met=planning + launching <= 3e-3,
            )

    def report_twins_memory(self):
        _print_memory("grl_twins", self._session, self._trainer, self._full_step.peak_bytes)

    def report_eager_memory(self, name):
        """Without compilation, which would take a minute for each recipe."""
        gc.collect()
        initial_bytes = get_allocated_bytes(self._device)
        session = self._build_session(name, "runtime.compile=off")
        trainer = session.build_trainer()
        run_step = _BatchStream(session, 0).build_step_function(trainer, session.distributed)
        # With a second plan: it is rendered while the previous batch is still referenced.
        step_count = session.loader.renderer.pairs_per_plan // session.recipe.training.batch_size + 1
        peak_bytes = measure_calls(run_step, self._device, 0, step_count).peak_bytes
        _print_memory(name, session, trainer, peak_bytes - initial_bytes)

    def compile_step(self):
        _BatchStream(self._session, 0).build_step_function(self._trainer, self._session.distributed, False)()
        synchronise_device(self._device)

    def compile_backbone(self):
        self._build_backbone_pass()()
        synchronise_device(self._device)

    def _load_recipe(self, name, *overrides):
        step_limits = (f"training.epochs={_MAX_STEPS}", f"training.max_steps={_MAX_STEPS}")
        return load_offline_recipe(name, self._device, self._weights_directory, *step_limits, *overrides)

    def _build_session(self, name, *overrides):
        return build_training_session(self._load_recipe(name, *overrides), discover(), device=self._device)[1]

    @cached_property
    def _twins_recipe(self):
        # "on" raises where "auto" would silently measure the eager network.
        compilation = "off" if self._device == "cpu" else "on"
        return self._load_recipe("grl_twins", f"runtime.compile={compilation}", *self._twins_overrides)

    @cached_property
    def _session(self):
        return build_training_session(self._twins_recipe, discover(), device=self._device)[1]

    @cached_property
    def _stream(self):
        return _BatchStream(self._session, 0 if self._device == "cpu" else _WORKER_COUNT)

    @cached_property
    def _trainer(self):
        return self._session.build_trainer()

    @cached_property
    def _full_step(self):
        run_step = self._stream.build_step_function(self._trainer, self._session.distributed)
        return measure_calls(run_step, self._device, 9, _STEP_COUNT)

    @cached_property
    def _eager_step(self):
        recipe = self._twins_recipe
        recipe = evolve(recipe, runtime=evolve(recipe.runtime, precision="fp32", compile="off"))
        trainer = evolve(self._session, recipe=recipe).build_trainer()
        run_step = self._stream.build_step_function(trainer, self._session.distributed, uses_style=False)
        return measure_calls(run_step, self._device, 1, 3)

    def _measure_reference_wct2(self):
        batch = next(self._session.loader.iterate_batches(range(1), 0))
        content, style = batch.sources[:2].contiguous().split(1)
        transfer = ReferenceWct2(self._weights_directory, device=self._device)
        return measure_calls(lambda: transfer(content, style), self._device, 1, 2)

    def _build_backbone_pass(self):
        """Return a function that runs a batch of random images forward and backward, in the step's shapes."""
        recipe, device = self._twins_recipe, torch.device(self._device)
        backbone = recipe.backbone.build(discover(), Context(self._device))
        backbone.to(device, memory_format=torch.channels_last)
        classify_images = _Classifier(backbone)
        if should_compile(recipe.runtime.compile, device):
            compile_network(classify_images, fall_back=False)
        pair_count, size = recipe.training.batch_size, recipe.faces.size
        images = torch.rand(2 * pair_count, size, size, 3, device=device).permute(0, 3, 1, 2)

        def run_pass():
            backbone.zero_grad()
            for micro_batch in images.split(2 * (recipe.runtime.micro_batch_size or pair_count)):
                with torch.autocast(
                    device.type, torch.bfloat16, uses_bfloat16(recipe.runtime.precision, device)
                ):
                    logits = classify_images(micro_batch)
                logits.float().square().mean().backward()

        return run_pass


class _Classifier(torch.nn.Module):
    """Returns only the logits, so that the backward pass has no gradient inputs for the stages."""

    def __init__(self, backbone):
        super().__init__()
        self.backbone = backbone

    def forward(self, images):
        return self.backbone(images)[1]


def _print_memory(name, session, trainer, peak_bytes):
    recipe = session.recipe
    print_result(
        f"Peak GPU memory of {name} ({recipe.training.batch_size} pairs, "
        f"{session.loader.renderer.pairs_per_plan} rendered at once, compiled: {trainer.is_compiled})",
        f"{peak_bytes / 1e9:.1f} GB, plus {3e-6 * recipe.faces.frame_size**2:.2f} MB per resident frame",
    )
