import pytest

from tests.formats.surface import LIST, surface

UPDATE = "python -m tests.formats.surface"


@pytest.fixture(scope="module")
def found():
    return set(surface())


@pytest.fixture(scope="module")
def listed():
    return set(LIST.read_text("utf-8").splitlines())


def test_nothing_public_is_removed_or_renamed(found, listed):
    assert not listed - found, f"users rely on these; if docs/compatibility.md allows the change, run {UPDATE}"


def test_nothing_becomes_public_unlisted(found, listed):
    assert not found - listed, f"these are new, and will have to stay; to list them, run {UPDATE}"
