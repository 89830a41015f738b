"""An explanation, drawn for the terminal."""

from __future__ import annotations

from rich.console import Console
from rich.text import Text
from rich.tree import Tree

from streamer import times
from streamer.cli.output import STATUS_STYLES, cell, short_time
from streamer.definitions.conditions import SCHEDULE
from streamer.engine.explain_status import run_in_words
from streamer.engine.explanation import (
    Branch,
    Explanation,
    Operand,
    PartitionedExplanation,
    PoolReport,
    Readiness,
    TriggerReport,
)
from streamer.messages.statuses import CANCELLED, FAILURES
from streamer.wording import counted

_Marks = dict[bool, tuple[str, str]]

_TREES = 3
_RANGES = 8
_MARKS = {True: ("✓ ", "green"), False: ("✗ ", "red")}
_ASCII_MARKS = {True: ("[x] ", "green"), False: ("[ ] ", "red")}
_TIMERS = {
    "deadline": "the deadline passes",
    "expiry": "the oldest waiting event expires",
    "debounce": "the debounce ends",
    "cooldown": "the cooldown ends",
    "upstream": "it stops waiting for upstream",
    "period_end": "its period ends",
    "tick": "the schedule ticks",
    "forget": "retention ends, and the partition is forgotten",
}


def draw_explanation(console: Console, explanation: Explanation | PartitionedExplanation) -> None:
    name, marks = explanation["trigger"], _ASCII_MARKS if console.options.ascii_only else _MARKS
    if "partitions" in explanation:
        console.print(Text.assemble((name, "bold"), ": ", *_troubles(explanation), explanation["summary"]))
        partitions = explanation["partitions"]
        drawn = {each["partition_key"] for each in partitions}
        for partition in explanation["troubled"]:
            if partition["partition_key"] not in drawn:
                console.print(_headline(name, partition, tells_of_run=True))
        for partition in partitions[:_TREES]:
            console.print(_tree(explanation, partition, marks))
        for partition in partitions[_TREES:]:
            console.print(_headline(name, partition, tells_of_run=partition["status"] in FAILURES))
        if more := explanation["waiting"] - len(partitions):
            console.print(f"... and {more:,} more. --partition KEY explains any one.")
    else:
        console.print(_tree(explanation, explanation, marks))
    for label, text, style in _facts(explanation):
        console.print(Text.assemble((f"{label:<10}", "dim"), (cell(text), style)))


def _words(text: str) -> str:
    return short_time(cell(text))


def _troubles(report: TriggerReport) -> list[tuple[str, str]]:
    parts = (
        (report["failing"], f"{counted(report['failing'], 'partition')} failed; ", "red"),
        (report["sla_missed"], f"{report['sla_missed']:,} late; ", "red"),
        (report["pending"], f"{counted(report['pending'], 'run')} pending; ", "yellow"),
    )
    return [(text, style) for count, text, style in parts if count]


def _headline(name: str, readiness: Readiness, tells_of_run: bool) -> Text:
    key = "" if readiness["partition_key"] is None else f" [{cell(readiness['partition_key'])}]"
    run = readiness["latest_run"]
    words = ("late; " if readiness["late"] else "") + (
        run_in_words(run) if run and tells_of_run else readiness["summary"]
    )
    return Text.assemble((name + key, "bold"), ": ", (_words(words), STATUS_STYLES[readiness["status"]]))


def _tree(explanation: TriggerReport, readiness: Readiness, marks: _Marks) -> Tree:
    run, has_failed = readiness["latest_run"], readiness["status"] in (*FAILURES, CANCELLED)
    tree = Tree(_headline(explanation["trigger"], readiness, tells_of_run=has_failed))
    if has_failed:
        tree.add(Text(_words(readiness["summary"])))
    elif run:
        tree.add(Text(_words(run_in_words(run)), STATUS_STYLES[run["status"]]))
    if explanation["when"]:  # A manual trigger has no condition.
        _grow(tree, readiness["condition"], marks)
    fires_anyway = explanation["definition"].get("deadline", {}).get("then") == "fire"
    for timer in readiness["timers"]:
        effect = ", and it fires with what it has" if timer["kind"] == "deadline" and fires_anyway else ""
        tree.add(Text(f"at {_coming(timer['at'])} {_TIMERS[timer['kind']]}{effect}", "dim"))
    return tree


def _coming(time: str) -> str:
    """The time, and how long it is until then."""
    left = times.parse_instant(time, "A timer") - times.now()
    unit = times.HOUR if left > times.DAY else times.MINUTE if left > 10 * times.MINUTE else times.SECOND
    return f"{short_time(time)} (in {times.format_duration(-(-left // unit) * unit)})" if left > 0 else short_time(time)


def _grow(parent: Tree, node: Branch | Operand, marks: _Marks) -> None:
    mark = marks[node["met"]]
    if "operator" in node:
        how_many = {"&": "all", "|": "any"}.get(node["operator"], f"at least {node['needed']:,}")
        branch = parent.add(Text.assemble(mark, f"{how_many} of"))
        for child in node["children"]:
            _grow(branch, child, marks)
        return
    leaf = parent.add(Text.assemble(mark, (cell(node["operand"]), "bold"), "  ", _words(_progress(node))))
    if node["members"] and (ranges := node["members"]["missing"]):
        more = f", and {len(ranges) - _RANGES:,} more" if len(ranges) > _RANGES else ""
        leaf.add(Text(f"missing {cell(ranges[:_RANGES])}{more}"))
    for doubt in node["doubts"][:_RANGES]:
        key = f" for {doubt['partition_key']}" if doubt["partition_key"] else ""
        run = f"the run {doubt['run_id']}" if doubt["run_id"] else "a run"
        leaf.add(Text(_words(f"in doubt since {doubt['since']}: {run}{key} did not succeed"), "red"))
    if node["doubts"][_RANGES:]:
        leaf.add(Text("... and through more runs. --upstream lists them.", "red"))


def _progress(leaf: Operand) -> str:
    facts = []
    if leaf["consumed"]:
        facts.append(f"history, still met from {f'the run at {at}' if (at := leaf['since']) else 'an earlier run'}")
    elif leaf["met_by"] == "skipped":
        facts.append("skipped: there is nothing new")
    elif leaf["met_by"]:
        facts.append(f"{leaf['met_by']}, met since {leaf['since']}" if leaf["since"] else f"met by {leaf['met_by']}")
    elif leaf["met"]:
        facts.append("nothing to wait for")
    if leaf["needed_events"]:
        facts.append(f"{leaf['events']:,} of {counted(leaf['needed_events'], 'event')}")
    elif (members := leaf["members"]) and members["total"]:
        needed = f", {members['needed']:,} needed" if members["needed"] < members["total"] else ""
        facts.append(f"{members['present']:,} of {counted(members['total'], 'member')}{needed}")
        facts += [f"{members['skipped']:,} skipped"] if members["skipped"] else []
        facts += [f"{members['in_doubt']:,} in doubt"] if members["in_doubt"] else []
    elif leaf["doubts"]:
        facts.append("in doubt" + (f", with {counted(leaf['events'], 'event')} waiting" if leaf["events"] else ""))
    elif leaf["events"] > 1:
        facts.append(f"{counted(leaf['events'], 'tick' if leaf['operand'] == SCHEDULE else 'event')} waiting")
    elif leaf["events"] and leaf["completeness"] and not leaf["met"]:
        facts.append("1 event waiting")
    elif not leaf["met"]:
        facts.append("no tick yet" if leaf["operand"] == SCHEDULE else "missing")
    if (completeness := leaf["completeness"]) and completeness["needed"] and not completeness["met"]:
        facts.append(f"not yet complete through {completeness['needed']}")
    if leaf["where"]:
        facts.append(f"only where {leaf['where']}")
    return "; ".join(facts + [each for each in leaf["settings"] if each != "complete" or leaf["met"]])


def _pool(pool: PoolReport) -> str:
    def some(names: list[str]) -> str:
        return ", ".join(names[:_RANGES]) + (f" and {len(names) - _RANGES:,} more" if names[_RANGES:] else "")

    holders = [
        (each["run_id"] or each["trigger"]) + (f" [{each['partition_key']}]" if each["partition_key"] else "")
        for each in pool["holders"]
    ]
    queued = [f"{counted(count, 'run')} of {trigger}" for trigger, count in pool["queued"].items()]
    text = f"{pool['name']}: {len(holders):,} of {counted(pool['slots'], 'slot')} taken"
    return text + (f", by {some(holders)}" if holders else "") + (f"; queued: {some(queued)}" if queued else "")


def _facts(explanation: Explanation | PartitionedExplanation) -> list[tuple[str, str, str]]:
    facts = (
        [("when", explanation["when"], "")] if explanation["when"] and not explanation.get("partitions", True) else []
    )
    if explanation["schedule"]:
        next_tick = "not started" if explanation["new"] else "no tick to come"
        if explanation["next_tick"]:
            next_tick = f"next tick {_coming(explanation['next_tick'])}"
        facts.append(("schedule", f"{explanation['schedule']}; {next_tick}", ""))
    if explanation["settings"]:
        facts.append(("settings", "; ".join(explanation["settings"]), ""))
    for operand, through in explanation["complete_through"].items():
        text = f"{operand} through {short_time(through)}" if through else f"nobody has said how far {operand} is"
        facts.append(("complete", text, "" if through else "yellow"))
    if explanation["sla_due"]:
        facts.append(("sla", f"next checked at {_coming(explanation['sla_due'])}", ""))
    if pool := explanation["pool"]:
        facts.append(("pool", _pool(pool), ""))
    if explanation.get("state") != "held":
        facts += [("hold", short_time(hold["message"]), "cyan") for hold in explanation["holds"]]
    for run in explanation["active_runs"]:
        facts.append(("running", f"{run['run_id']}, times out at {_coming(run['times_out_at'])}", ""))
    for backfill in explanation["backfills"]:
        is_listed = backfill["to"] == times.iso(0)
        dates = "listed partitions" if is_listed else short_time(f"{backfill['from']} to {backfill['to']}")
        text = f"{dates}, {backfill['fired']:,} fired so far"
        if run_id := backfill["stopped_by"]:
            text += f"; stopped by the run {run_id}, and goes on once that is repaired"
        facts.append(("backfill", text, "red" if run_id else ""))
    for rerun in explanation["queued_reruns"]:
        by = f", by {rerun['requested_by']}" if rerun["requested_by"] else ""
        key = f" [{rerun['partition_key']}]" if rerun["partition_key"] else ""
        facts.append(("queued", f"a rerun of {rerun['rerun_of']}{key}{by}", ""))
    if more := explanation["queued_rerun_count"] - len(explanation["queued_reruns"]):
        facts.append(("queued", counted(more, "more rerun"), ""))
    if last := explanation["last_run"]:
        key = f" for {last['partition_key']}" if last["partition_key"] else ""
        total = f"{counted(explanation['runs'], 'run')} in all"
        facts.append(("last run", f"{short_time(last['fired_at'])}{key} ({last['reason']}); {total}", ""))
    if since := explanation["pending_since"]:
        untaken = f"{counted(explanation['pending'], 'run')} not taken by any runner"
        facts.append(("pending", f"{untaken}, the oldest since {short_time(since)}", "yellow"))
    if explanation["failing"]:
        facts.append(("repair", f"streamer runs rerun --failed {explanation['trigger']}", ""))
    for each in explanation["ignored"]:
        key = f" [{each['partition_key']}]" if each["partition_key"] else ""
        latest = f"{each['asset']}{key} at {short_time(each['at'])}: {each['detail']}"
        facts.append(
            ("ignored", latest if each["count"] == 1 else f"{each['count']:,} events, the latest {latest}", "")
        )
    for miss in explanation["near_misses"]:
        events = "an event" if miss["event_count"] == 1 else f"{miss['event_count']:,} events"
        facts.append(("hint", f"{events} came for {miss['asset']}; did you mean {miss['meant']}?", "yellow"))
    return facts + [("note", note, "yellow") for note in explanation["notes"]]
