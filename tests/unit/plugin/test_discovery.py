import sys

import pytest

from grl_framework.plugin import Context, GrlError, Kind, hookimpl
from grl_framework.plugin.discovery import discover
from grl_framework.plugin.events import TrainingEnded, TrainingStarted

PLUGIN_TEMPLATE = """
from grl_framework.plugin import Component, hookimpl
{decorator}
def {hook}():
    return [Component("morphers", "{name}", "A test", "missing_module:Factory", api_version={version})]
"""


def format_plugin_source(name="extra", hook="grl_components", decorator="@hookimpl", version=1):
    return PLUGIN_TEMPLATE.format(name=name, hook=hook, decorator=decorator, version=version)


@pytest.fixture
def install_plugin(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def write_distribution(source, entry_points="[grl.plugins]\nExtra = third_party\n"):
        (tmp_path / "third_party.py").write_text(source)
        (tmp_path / "third_party-1.0.dist-info").mkdir()
        (tmp_path / "third_party-1.0.dist-info" / "entry_points.txt").write_text(entry_points)
        return discover()

    yield write_distribution
    sys.modules.pop("third_party", None)


def test_discover_registers_the_builtin_names(registries):
    names = {
        kind: " ".join(sorted(entry.name for entry in registries.list_components(kind))) for kind in Kind
    }
    assert names == {
        "backbones": "convnext timm",
        "morphers": "autoencoder facemorpher opencv retouched stylegan",
        "style_transfers": "wavelet wct2",
        "consistency_losses": "adversarial jsd kl",
        "datasets": "amsl classes drawn feret folder frgc frll mad22 manifest smdd",
        "aligners": "mtcnn",
        "recognisers": "dlib onnx",
        "conditions": "greyscale jpeg2000_chip jpegN print_scan_simulated "
        "sharpened sharpened_morphs smoothed",
        "commands": "",
        "scorers": "onnx",
    }
    assert (registries.broken_plugins, registries.list_conflicts()) == ((), [])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import missing_module", "missing_module"),
        ("raise SystemExit('aborted')", "aborted"),
        ("", "implements no grl hook"),
        (format_plugin_source(hook="grl_component"), "unknown hook 'grl_component'"),
        (format_plugin_source(decorator=""), "lacks the @hookimpl"),
        (format_plugin_source(version=2), "needs plugin API 2"),
    ],
    ids=range(6),
)
def test_broken_plugin_is_listed_and_fails_only_its_own_names(install_plugin, run_cli, source, message):
    registries = install_plugin(source)
    assert message in run_cli("list-plugins").out
    assert registries.get(Kind.MORPHER, "opencv").provider == "grl:facemorpher"
    with pytest.raises(GrlError, match=message):
        registries.get(Kind.MORPHER, "extra")


def test_registries_name_both_providers_of_a_duplicate(install_plugin):
    registries = install_plugin(format_plugin_source("opencv"))
    with pytest.raises(GrlError, match="third_party:Extra and grl:facemorpher"):
        registries.get(Kind.MORPHER, "opencv")
    assert len(registries.list_conflicts()) == 1


@pytest.mark.parametrize(("group", "broken_count"), [("console_scripts", 0), ("grl.plugins", 1)])
def test_discover_tolerates_malformed_entry_points(install_plugin, group, broken_count):
    registries = install_plugin("", f"[{group}]\na = b:c\na = d:e\n")
    assert registries.get(Kind.MORPHER, "opencv").provider == "grl:facemorpher"
    assert len(registries.broken_plugins) == broken_count


def test_component_build_reports_an_import_error(install_plugin):
    component = install_plugin(format_plugin_source()).get(Kind.MORPHER, "extra")
    with pytest.raises(GrlError, match="third_party:Extra cannot be loaded"):
        component.build(component.options(), Context())


def test_emit_event_calls_event_listeners(tmp_path):
    events = []

    class Listener:
        @hookimpl
        def grl_run_event(self, event):
            events.append(event)

    registries = discover([Listener()])
    expected = [TrainingStarted(tmp_path, 0, 1), TrainingEnded(1)]
    for event in expected:
        registries.emit_event(event)
    assert events == expected
    assert list((tmp_path / "tensorboard").iterdir())  # the installed plugin received them too
