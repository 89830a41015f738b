"""Rules about the source that no linter has."""

import ast
from dataclasses import fields
from pathlib import Path

import pytest

from streamer.engine.state import Partition

PACKAGE = Path(__file__).parents[2] / "streamer"
TREES = {each.relative_to(PACKAGE).as_posix(): ast.parse(each.read_bytes()) for each in PACKAGE.rglob("*.py")}
# These fill in a partition that is on its way from or to a stored record, and is in no trigger.
CODECS = ("engine/partition_records.py", "engine/settled.py")

PARTITION_FIELDS = {each.name for each in fields(Partition)}
# These have fields of the same names. Anything else that has one is taken for a partition.
OTHER_OWNERS = {"self", "trigger", "run", "progress", "history"}
MUTATORS = {"append", "clear", "extend", "insert", "pop", "popitem", "popleft", "remove", "setdefault", "update"}


def changed_by(node):
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return node
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in MUTATORS:
        return node.func.value
    return None


def partition_changes(tree):
    for target in map(changed_by, ast.walk(tree)):
        while isinstance(target, ast.Subscript):
            target = target.value
        if isinstance(target, ast.Attribute) and target.attr in PARTITION_FIELDS:
            owner = target.value.attr if isinstance(target.value, ast.Attribute) else ast.unparse(target.value)
            if owner not in OTHER_OWNERS:
                yield ast.unparse(target)


@pytest.mark.parametrize(
    "code", ["each.overdue = True", "each.revision += 1", "del each.waiting[name]", "each.waiting[name].pop()"]
)
def test_each_way_to_change_a_partition_is_seen(code):
    assert len(list(partition_changes(ast.parse(code)))) == 1


def test_only_one_package_changes_a_partition():
    engine = {name: tree for name, tree in TREES.items() if name.startswith("engine/") and name not in CODECS}
    found = {(name, change) for name, tree in engine.items() for change in partition_changes(tree)}

    # A timer is only an index, and the shard takes it from whatever it rings for.
    assert {each for each in found if not each[0].startswith("engine/partition/")} == {
        ("engine/steps.py", "owner.timer")
    }
