"""Which groups of runners share a trigger's runs."""

from __future__ import annotations

import re


def share_of(group: str, trigger: str) -> str:
    """Runners with the same answer do each run of the trigger once between them.

    A default group is named after the runner's triggers, so a deploy that adds one changes the group. The old and the
    new runner must not both do a run, so all the default groups that name a trigger count as one.
    """
    prefix, word, label = group.partition(".runners.")
    names = label.split("+")
    is_default = bool(names[0]) and (trigger in names or (len(label) > 80 and re.fullmatch("[0-9a-f]{16}", names[-1])))
    return f"{prefix}{word}{trigger}" if is_default else group
