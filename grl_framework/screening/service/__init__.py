"""The HTTP service. `create_app` builds the ASGI application, and `run_server` runs it."""

from grl_framework.screening.service.app import create_app
from grl_framework.screening.service.server import run_server

__all__ = ["create_app", "run_server"]
