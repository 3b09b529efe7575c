"""Runs the application under uvicorn, with graceful shutdown."""

import signal
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from grl_framework.errors import GrlError


def run_server(app: FastAPI, host: str, port: int, on_listening: Callable[[str, int], None]) -> None:
    """Serve `app` until SIGTERM or SIGINT, then finish the active requests. Call it in the main thread.

    `on_listening` receives the bound address and port. Raises `GrlError` if they cannot be bound.
    """
    # An access log would record client addresses.
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, server_header=False))
    with _open_listener(host, port) as listener:
        # uvicorn raises the signal again after shutdown, and the default handlers would exit with a failure.
        previous_handlers = {
            signal_number: signal.signal(signal_number, server.handle_exit)
            for signal_number in (signal.SIGINT, signal.SIGTERM)
        }
        try:
            on_listening(*listener.getsockname()[:2])
            server.run([listener])
        finally:
            for signal_number, handler in previous_handlers.items():
                signal.signal(signal_number, handler)


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        # An empty host, as from an unset shell variable, would bind every interface.
        listener = socket.create_server((host or "127.0.0.1", port), family=family)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise GrlError(f"cannot listen on {host}, port {port}: {cause}") from error
    # asyncio sets this only on sockets that it creates. Without it, a keep-alive response is 40 ms slower.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
