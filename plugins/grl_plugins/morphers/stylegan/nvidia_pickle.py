"""Reads the modules in a stylegan2-ada-pytorch `.pkl` as plain data, and runs nothing from it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from grl_framework.plugin import GrlError
from grl_framework.plugin.checkpoints import RestrictedUnpickler


class PickledObject:
    """The state of a pickled object, without its code."""

    state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __getitem__(self, name: str) -> Any:
        """Return a module's attribute, parameter, buffer or submodule."""
        for table in (self.state, *(self.state[part] for part in ("_parameters", "_buffers", "_modules"))):
            if name in table:
                return table[name]
        raise KeyError(name)


def read_generator(path: Path) -> PickledObject:
    """Return the file's `G_ema`, the generator's moving average. Raises `GrlError` if it has none."""
    try:
        with path.open("rb") as file:
            content = _NvidiaUnpickler(file, _SUBSTITUTES).load()
    except Exception as error:  # a corrupt pickle can raise nearly any type
        raise GrlError(f"{path}: cannot be read as a stylegan2-ada-pytorch pickle: {error}") from error
    generator = content.get("G_ema") if isinstance(content, dict) else None
    if not isinstance(generator, PickledObject):
        raise GrlError(f"{path}: contains no generator named G_ema")
    return generator


def _wrap_state(state: Any) -> PickledObject:
    pickled_object = PickledObject()
    pickled_object.state = state
    return pickled_object


def _rebuild_scalar(dtype: PickledObject, data: bytes) -> Any:
    # frombuffer rejects the object dtype, through which NumPy's own function could unpickle again.
    return np.frombuffer(data, np.dtype(vars(dtype)["code"]))[0].item()


def _rebuild_dtype(code: str, *_: object) -> PickledObject:
    dtype = PickledObject()
    vars(dtype)["code"] = str(code)
    return dtype


_SUBSTITUTES: dict[str, Callable[..., object]] = {
    "torch_utils.persistence._reconstruct_persistent_obj": lambda meta: _wrap_state(meta["state"]),
    "numpy.core.multiarray.scalar": _rebuild_scalar,
    "numpy._core.multiarray.scalar": _rebuild_scalar,
    "numpy.dtype": _rebuild_dtype,
    "builtins.set": set,
}


class _NvidiaUnpickler(RestrictedUnpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("torch.nn.modules."):
            # A new class, because a pickle can set its attributes.
            return type("PickledModule", (PickledObject,), {})
        if (module, name) == ("dnnlib.util", "EasyDict"):
            return dict
        return super().find_class(module, name)
