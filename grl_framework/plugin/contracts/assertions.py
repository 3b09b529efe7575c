"""The error that contract checks raise."""


class ContractError(AssertionError):
    """A component violates its interface."""


def assert_contract(condition: object, requirement: str) -> None:
    """Raise `ContractError(requirement)` unless `condition` is true."""
    if not condition:
        raise ContractError(requirement)
