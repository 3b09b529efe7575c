"""`versions.json`: the package versions that produced a run."""

import platform
from collections import ChainMap
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from grl_framework.errors import GrlError
from grl_framework.fileio.json_records import read_record, write_record
from grl_framework.plugin.registry import Registries

VERSIONS_FILE = "versions.json"
_RESUMED_KEY = "resumed_with"  # the changed versions, for each resumption with other packages
RECORDED_LIBRARIES = (
    "grl", "torch", "timm", "kornia", "onnxruntime", "numpy", "pillow", "opencv-python-headless", "dlib-bin",
)  # fmt: skip


def get_installed_versions(names: Iterable[str]) -> dict[str, str]:
    """Return the version of each installed distribution in `names`: the first on `sys.path`."""
    distributions = (next(iter(metadata.distributions(name=name)), None) for name in names)
    return {distribution.name: distribution.version for distribution in distributions if distribution}


def record_versions(directory: Path, registries: Registries) -> None:
    """Write the versions of Python, the main libraries and all plugins."""
    write_record(directory / VERSIONS_FILE, _collect_versions(registries))


def check_versions(directory: Path, registries: Registries, is_finished: bool) -> None:
    """Record changed versions for an unfinished run. For a finished one, raise `GrlError` at any change."""
    initial = read_record(directory / VERSIONS_FILE)
    resumptions = initial.pop(_RESUMED_KEY, [])
    previous = ChainMap(*reversed(resumptions), initial)
    current = _collect_versions(registries, previous)
    changed = {
        name: current.get(name)
        for name in sorted({*previous, *current})
        if previous.get(name) != current.get(name)
    }
    if not is_finished:
        if changed:
            write_record(directory / VERSIONS_FILE, initial | {_RESUMED_KEY: [*resumptions, changed]})
    elif upgrades := [
        f"{name} was {previous[name]}, now {version or 'not installed'}"
        for name, version in changed.items()
        if previous.get(name)
    ]:
        raise GrlError(
            f"the run in {directory} finished with other code ({'; '.join(upgrades[:5])}), and its results "
            "are kept. Test its detector again with grl evaluate, or train again with another --out"
        )


def _collect_versions(registries: Registries, extra_names: Iterable[str] = ()) -> dict[str, str]:
    providers = (component.provider.partition(":")[0] for component in registries.components)
    names = sorted({*RECORDED_LIBRARIES, *providers, *extra_names} - {""})
    return {"python": platform.python_version()} | get_installed_versions(names)
