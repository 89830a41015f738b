"""A versioned DAG bundle, as Git's is. Each version is a folder, and the file `current` names the latest."""

import os
from pathlib import Path

from airflow.dag_processing.bundles.base import BaseDagBundle

ROOT = Path(os.environ["AIRFLOW_HOME"], "releases")


class Releases(BaseDagBundle):
    supports_versioning = True

    @property
    def path(self):
        return ROOT / self.get_current_version()

    def get_current_version(self):
        return self.version or (ROOT / "current").read_text()

    def refresh(self):
        pass
