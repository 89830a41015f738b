import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.definitions.assets import Asset, AssetAll, AssetAny, normalize_uri
from streamer.errors import DefinitionError


@pytest.mark.parametrize(
    ("written", "normal"),
    [
        ("S3://Lake/Sales//#top", "s3://Lake/Sales"),
        ("db://host/t/?b=2&flag&c=&a=1", "db://host/t?a=1&b=2"),
        ("db://host/t?q=a%20b&p=x/y", "db://host/t?p=x%2Fy&q=a+b"),
        ("db://host/t?q=%ff", "db://host/t?q=%FF"),
        ("db://ann@host:5432/t", "db://ann@host:5432/t"),
        ("db://ann:secret@host/t", "db://host/t"),
        ("db://ann:se@cret@host/t", "db://host/t"),
        ("db://host/t?password=secret&key=a", "db://host/t?key=a"),
        ("https://host/t/?sig=secret", "https://host/t"),
        ("bq://project:set/table@1", "bq://project:set/table@1"),
        ("jdbc:postgresql://ann:secret@host/t", "jdbc:postgresql://host/t"),
        ("https://host:443/@ann", "https://host:443/@ann"),
        ("https://[::1]:443/@ann", "https://[::1]:443/@ann"),
        ("file:///raw/", "file:///raw"),
        ("file:///", "file://"),
        ("raw/eu/?b=2&a=1", "raw/eu/?b=2&a=1"),
    ],
)
def test_normal_form(written, normal):
    assert normalize_uri(written) == normal


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("ab1/?#&=%[ é\ud800"))
def test_normalising_twice_changes_nothing(rest):
    once = normalize_uri("x://" + rest)
    assert normalize_uri(once) == once


def test_a_uri_is_also_a_name_and_keeps_no_password():
    asset = Asset("db://ann:secret@host/t")
    assert (asset.name, asset.uri) == ("db://host/t", "db://host/t")
    assert Asset(uri="s3://lake/a") == Asset("s3://lake/a")
    assert Asset("db:table").uri is None


def test_operators_flatten():
    a, b, c = map(Asset, "abc")
    assert isinstance(a & b & c, AssetAll)
    assert (a & b & c).objects == (a, b, c)
    assert isinstance("schedule" | a, AssetAny)
    assert ("schedule" | a).objects == ("schedule", a)


@pytest.mark.parametrize("arguments", [(), (7,), ("a", 7)])
def test_an_asset_needs_text(arguments):
    with pytest.raises(DefinitionError, match="asset"):
        Asset(*arguments)


@pytest.mark.parametrize(("module", "heavy"), [("assets", "pendulum"), ("building", "yaml")])
def test_imports_stay_light(module, heavy):
    script = f"import sys, streamer.definitions.{module}; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert f"streamer.definitions.{module}" in imported
    assert heavy not in imported
