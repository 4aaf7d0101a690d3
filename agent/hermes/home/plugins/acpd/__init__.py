"""Runs the daemon's turns and model calls inside a Hermes gateway. All policy is in the daemon."""

import logging
import os
import sys
import threading
from typing import Any

import gateway.config

from .channel import Server
from .turn import gate


def register(ctx: Any) -> None:
    """Hermes calls this before it reads which messaging platforms to connect."""
    ctx.register_middleware("tool_execution", gate)
    # A token that the user's MCP servers need would otherwise start the user's bot as well.
    gateway.config._apply_env_overrides = lambda _config: None


def start() -> dict[str, object]:
    """Check and warm Hermes, then listen. The gateway's start-up hook calls this."""
    from hermes_cli.plugins import has_middleware

    from . import agents, bare, sessions

    if not has_middleware("tool_execution"):
        raise ImportError("the plugin was not registered")
    keep_conversations_off_stderr()
    agents.install()
    store, lane = sessions.Sessions(), bare.Lane()
    traits = lane.describe()
    agents.rehearse()
    threading.Thread(target=exit_with_daemon, daemon=True).start()
    server = Server(
        {
            "/open": store.open,
            "/turn": store.turn,
            "/forget": store.forget,
            "/generate": lane.generate,
            "/models": lane.models,
        }
    )
    threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()
    return server.address() | traits


def keep_conversations_off_stderr() -> None:
    """The daemon quotes stderr in its errors, and Hermes' warnings quote tool results."""
    for handler in logging.getLogger().handlers:
        if type(handler) is logging.StreamHandler:
            handler.setLevel(logging.CRITICAL)


def exit_with_daemon() -> None:
    """The daemon holds stdin open for as long as it lives."""
    while os.read(sys.stdin.fileno(), 1024):
        pass
    os._exit(0)
