"""What a change answered, for the terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

import typer

from streamer.cli.output import print_json, say, warn

if TYPE_CHECKING:
    from streamer.control.answers import Downstream, Repair


def print_outcomes(answer: Repair, as_json: bool) -> Repair:
    for outcome in answer["outcomes"]:
        if as_json:
            print_json(outcome)
        if outcome["status"] == "refused":
            warn(f"Error: {outcome['message']}")
        elif not as_json:
            say(outcome["message"])
    return answer


def print_cancellations(answer: Repair, as_json: bool) -> None:
    """It exits with 2 if an id is unknown, and with 1 if a run had finished."""
    for outcome in answer["outcomes"]:
        is_done = outcome["status"] != "refused"
        if as_json:
            print_json({**outcome, "done": is_done})
        else:
            (say if is_done else warn)(outcome["message"])
    if not answer["ok"]:
        raise typer.Exit(2 if any(outcome["was"] is None for outcome in answer["outcomes"]) else 1)


def print_downstream(following: list[Downstream], as_json: bool) -> None:
    from streamer.definitions.mappers.base import some_of

    if not as_json:
        say("Its outlets lead to:" if following else "Nothing waits for its outlets.")
    for each in following:
        if as_json:
            print_json({"type": "downstream", **each})
        else:
            say(f"  {each['trigger']}" + (f" [{some_of(each['partition_keys'])}]" if each["partition_keys"] else ""))


def finish(answer: Repair) -> None:
    for warning in answer["warnings"]:
        warn(warning)
    if not answer["ok"]:
        raise typer.Exit(1)
