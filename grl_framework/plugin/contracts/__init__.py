"""Checks that a component satisfies its interface. Call `check_component` from a plugin's tests."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

import attrs

from grl_framework.plugin.components import Component, Context, Kind
from grl_framework.plugin.contracts.assertions import ContractError, assert_contract

__all__ = ["ContractError", "check_component"]

# Imported on use, so that only the kinds that need torch import it.
_CHECK_FUNCTIONS = {
    Kind.ALIGNER: "numpy_checks:check_aligner",
    Kind.BACKBONE: "torch_checks:check_backbone",
    Kind.COMMAND: "numpy_checks:check_command",
    Kind.CONDITION: "numpy_checks:check_condition",
    Kind.CONSISTENCY_LOSS: "torch_checks:check_consistency_loss",
    Kind.DATASET: "numpy_checks:check_dataset",
    Kind.MORPHER: "morpher_checks:check_morpher",
    Kind.RECOGNISER: "numpy_checks:check_recogniser",
    Kind.SCORER: "numpy_checks:check_scorer",
    Kind.STYLE_TRANSFER: "torch_checks:check_style_transfer",
}


def check_component(
    component: Component, options: object = None, context: Context | None = None, example: Any = None
) -> None:
    """Build the component and run it on small inputs. Raises `ContractError` for the first violation.

    `example` is the input that cannot be generated: for a dataset, a path that contains one; for an aligner,
    an RGB array with one upright face; for a backbone, an input size other than 96.
    """
    context = context or Context(pretrained=component.kind == Kind.ALIGNER)  # it must detect a real face
    options = component.options() if options is None else options
    assert_contract(attrs.has(type(options)), "`options` must be an instance of an attrs class")
    check: Callable[[Any, Context, Any], None] = resolve_name(
        f"{__name__}.{_CHECK_FUNCTIONS[component.kind]}"
    )
    check(component.build(options, context), context, example)
