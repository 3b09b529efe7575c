"""`uv run nox` runs the linters, the type checker and the tests in the project's environment."""

import sys
from pathlib import Path

import nox

nox.options.default_venv_backend = "none"


def _run_module(session: nox.Session, *arguments: str) -> None:
    session.run(sys.executable, "-m", *arguments)


@nox.session
def lint(session: nox.Session) -> None:
    _run_module(session, "ruff", "check", ".")
    _run_module(session, "ruff", "format", "--check", ".")
    session.run(sys.executable, "-c", "from importlinter.cli import lint_imports_command as run; run()")


@nox.session
def types(session: nox.Session) -> None:
    _run_module(session, "mypy")


@nox.session
def tests(session: nox.Session) -> None:
    """The tests, in two processes of one thread each. Each file runs in one, to share its fixtures."""
    session.env["OMP_NUM_THREADS"] = "1"
    # Under `uv run`, Ray would otherwise build a new environment for its workers.
    session.env["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    _run_module(session, "pytest", "--numprocesses=2", "--dist=loadfile", *session.posargs)


@nox.session(default=False)
def lowest(session: nox.Session) -> None:
    """The tests in a new environment, with each dependency at its oldest allowed version."""
    environment_directory = Path(".nox", "lowest")
    python = str(environment_directory / "bin" / "python")
    _run_module(session, "uv", "venv", "--clear", "--python", sys.executable, str(environment_directory))
    install = ("uv", "pip", "install", "--python", python)
    _run_module(session, *install, "--resolution", "lowest-direct", "-e", ".")
    _run_module(session, *install, "--group", "dev")  # these have no lower bounds; installed ones stay
    session.run(python, "-m", "pytest", *session.posargs)


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """Time each step and its baseline. Name steps after `--` to run only those."""
    _run_module(session, "tests.benchmarks", *session.posargs)


@nox.session(default=False)
def gpu(session: nox.Session) -> None:
    """Run the GPU tests, then the GPU benchmark with the arguments after `--`. Neither needs a network."""
    _run_module(session, "pytest", "-m", "gpu", "-rs", "tests/gpu")
    _run_module(session, "tests.benchmarks.gpu", *session.posargs)
