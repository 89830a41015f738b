"""The manual's tables list all that the source declares."""

import re
from pathlib import Path

import pytest

from streamer.definitions.deadlines import Deadline
from streamer.definitions.mappers import MAPPERS, WINDOWS
from streamer.definitions.plan import Operand, Plan
from streamer.definitions.schedules import SCHEDULES
from streamer.definitions.settings import settings_of
from streamer.messages.records import NOTICE_KINDS

DOCS = Path(__file__).parents[2] / "docs"
PAGES = {MAPPERS: "partitions.md", WINDOWS: "partitions.md", SCHEDULES: "schedules.md"}


def in_tables(page):
    """Each word that is set as code in a table."""
    rows = [line for line in (DOCS / page).read_text("utf-8").splitlines() if line.startswith("|")]
    return {word for row in rows for code in re.findall("`(.+?)`", row) for word in re.findall(r"[\w.]+", code)}


def test_every_setting_of_a_trigger_is_listed():
    declared = {*settings_of(Plan).keys, *settings_of(Deadline).keys} - {"inputs"}
    declared |= {f"inputs.NAME.{key}" for key in settings_of(Operand).keys}

    assert declared - in_tables("definitions.md") == set()


@pytest.mark.parametrize("family", PAGES, ids=["mappers", "windows", "schedules"])
def test_every_kind_is_listed_with_its_settings(family):
    declared = {word for name, kind in family.kinds.items() for word in (name, *settings_of(kind).keys)}

    assert declared - in_tables(PAGES[family]) == set()


@pytest.mark.parametrize("page", ["conditions.md", "messages.md"])
def test_every_kind_of_notice_is_listed(page):
    assert set(NOTICE_KINDS) - in_tables(page) == set()


def test_the_contents_list_every_page():
    listed = re.findall(r"\]\(([\w-]+\.md)\)", (DOCS / "README.md").read_text("utf-8"))

    assert {*listed, "README.md"} == {page.name for page in DOCS.glob("*.md")}
