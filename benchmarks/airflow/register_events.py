"""A script that registers a JSON file of events through Airflow's asset manager, one commit each."""

import json
import sys
from pathlib import Path

from airflow.assets.manager import asset_manager
from airflow.models.asset import AssetModel
from airflow.utils.session import create_session
from sqlalchemy import select


def register(events_file: Path) -> None:
    with create_session() as session:
        assets = {row.name: row.to_serialized() for row in session.scalars(select(AssetModel))}
    for name, key in json.loads(events_file.read_text()):
        with create_session() as session:
            asset_manager.register_asset_change(asset=assets[name], partition_key=key, session=session)


if __name__ == "__main__":
    register(Path(sys.argv[1]))
