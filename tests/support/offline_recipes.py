"""The bundled recipes on drawn faces and random weights. They need no network, no dlib and no photos."""

from grl_framework import load_recipe

# For a rehearsal of GPU code on a CPU.
CPU_OVERRIDES = (
    "data.train.drawn.people=8",
    "faces.size=32",
    "faces.crop_size=96",
    "backbone.model=test_convnext",
    "objective.embedding_width=8",
    "style.count=2",
    "training.batch_size=4",
    "runtime.micro_batch_size=2",
    "runtime.precision=fp32",
)


def load_offline_recipe(name, device, weights_directory, *overrides):
    """Return the recipe `name` for `device`, with `CPU_OVERRIDES` if that is "cpu".

    Precomputed morphers and the texture expert are disabled: neither does any work in a training step.
    """
    original = load_recipe(name)
    disabled_tables = [
        *(f"data.train.{key}" for key in original.data.train),
        *(f"data.test.{key}" for key in original.data.test),
        *(
            f"{table}.{key}"
            for table in ("morphs", "self_morphs")
            for key, config in getattr(original, table).items()
            if config.whole_photo or config.use in ("autoencoder", "stylegan")
        ),
        "texture",
        "differential",
    ]
    return load_recipe(
        name,
        [
            *(f"{table}.enabled=false" for table in disabled_tables),
            "data.train.drawn.people=32",
            f"data.train.drawn.morphs={0 if original.morphs else 32}",
            "data.validation=0",
            "backbone.pretrained=false",
            "pairs.look_alikes=0",
            "style.folder=''",
            "style.count=8",
            "evaluation.conditions=[]",
            f"runtime.device={device}",
            f"runtime.weights='{weights_directory}'",
            *(CPU_OVERRIDES if device == "cpu" else ()),
            *overrides,
        ],
    )
