"""The web UI and the HTTP API. This module and `access` can be imported without the `web` extra."""

from importlib.util import find_spec

MISSING_EXTRA = "The web UI needs the web extra: pip install 'asset-streamer[web]'"


def is_installed() -> bool:
    return all(map(find_spec, ("fastapi", "uvicorn", "authlib")))
