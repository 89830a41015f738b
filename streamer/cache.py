"""The user's cache folder, for what can be fetched or built again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_dir() -> Path:
    return Path(os.environ.get("STREAMER_CACHE_DIR") or user_cache_path("streamer")).expanduser().absolute()
