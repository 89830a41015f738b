"""Whose asset it is, for an operator of only some projects."""

import pytest

from streamer.control.answers import outcome
from streamer.control.ownership import check_ownership
from streamer.definitions.loading import load_definitions
from streamer.engine.catalogue import Catalogue
from streamer.engine.revisions import records_of
from streamer.errors import Forbidden

SHOP = {
    "project": "shop",
    "assets": ["raw", "s3://lake/orders", "trouble"],
    "triggers": {"load": {"when": "raw", "outlets": ["s3://lake/orders"]}, "page": {"when": "trouble"}},
}
FINANCE = {
    "project": "finance",
    "assets": {"files": {"match": "s3://lake/*"}, "trouble": None},
    "triggers": {"audit": {"when": "files", "failure_outlets": ["trouble"]}},
}


@pytest.mark.parametrize(
    ("asset", "owner", "other"),
    [
        ("s3://lake/orders", "shop", "finance"),
        ("files", "finance", "shop"),
        ("s3://lake/undeclared", "finance", "shop"),
        ("trouble", "finance", "shop"),
    ],
)
def test_an_asset_belongs_to_its_makers_or_else_to_those_that_declare_it(asset, owner, other):
    catalogue = Catalogue()
    catalogue.revise(records_of(load_definitions(SHOP)) | records_of(load_definitions(FINANCE)), None)
    planned = [outcome("mark", None, "planned", "", asset=asset)]
    with pytest.raises(Forbidden, match=f"belongs to the project {owner}[.]"):
        check_ownership(catalogue, planned, {other})
    check_ownership(catalogue, planned, {owner})
