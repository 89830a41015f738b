"""The figures as a Markdown table, with each target checked."""

from collections.abc import Iterator, Mapping
from types import SimpleNamespace

Row = tuple[str, str, str, str]

_NO_GROWTH = 1.1  # Two runs of the same measure differ by about this much.


def _ratio(what: str, ours: float, theirs: float, unit: str, beside: str, **bound: float) -> Row:
    """`bound` is `least` or `most`, or nothing if there is no target."""
    digits = 0 if min(ours, theirs) >= 100 else 1
    ratio = ours / theirs
    figure = f"{ours:,.{digits}f} {unit}; {beside}: {theirs:,.{digits}f}"
    return what, figure, f"{ratio:,.{0 if ratio >= 20 else 2}f}x", _verdict(ratio, "x", **bound)


def _verdict(value: float, unit: str, least: float | None = None, most: float | None = None) -> str:
    if least is not None:
        return f"at least {least:g}{unit}: {'met' if value >= least else '**missed**'}"
    return "" if most is None else f"at most {most:,g}{unit}: {'met' if value <= most else '**missed**'}"


def _plain(what: str, value: float, unit: str, **bound: float) -> Row:
    return what, f"{value:,.{0 if value >= 20 else 1}f}{unit}", "", _verdict(value, unit, **bound)


def throughput(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    yield _ratio("Throughput", f.per_second, f.floor_per_second, "events/s", "floor", least=0.45)
    if airflow:
        yield _ratio("Throughput", f.per_second, airflow.scheduler_events_per_second, "events/s", "Airflow", least=100)
    yield _ratio("CPU an event", f.cpu, f.floor_cpu, "µs", "floor")
    stages = f"route {f.route_cpu:.1f} µs, evaluate {f.evaluate_cpu:.1f}, librdkafka's threads {f.librdkafka_cpu:.1f}"
    yield "CPU an event, by stage", stages, "", ""
    yield _plain("Memory, idle", f.idle_mib, " MiB", most=100)
    if airflow:
        yield _ratio("Memory, idle", f.idle_mib, airflow.idle_memory_mib, "MiB", "Airflow")


def latency(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    for load, words in (("idle", "idle"), ("busy", "at 1,000 events/s")):
        for rank in ("median", "p99"):
            ours, floor = (getattr(f, f"{name}_{load}_{rank}") for name in ("streamer", "floor"))
            yield _ratio(f"Publish to run, {words}, {rank}", ours, floor, "ms", "floor", most=3)
    for shards in (2, 12):
        what = f"Publish to run, at 1,000 events/s, median, with `--shards {shards}`"
        yield _ratio(what, getattr(f, f"shards_{shards}_busy_median"), f.floor_busy_median, "ms", "floor")
    if airflow:
        yield _ratio(
            "Publish to run, idle, median", f.streamer_idle_median, airflow.latency_median_ms, "ms", "Airflow", most=0.5
        )


def shapes(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    for words, cpu in (("the same events", f.many_defined_cpu), ("events for all of them", f.many_active_cpu)):
        yield _ratio(f"CPU an event, 10,000 triggers, {words}", cpu, f.few_triggers_cpu, "µs", "50 triggers", most=1.3)
    yield _plain("One asset feeding 1,000 triggers", 1_000 * f.fan_out_per_second, " runs/s")
    yield _plain("Hourly-to-daily rollups", f.rollups_per_second, " events/s")


def dependencies(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    window = "A 30-day window, where an event counts for 30 partitions"
    yield _ratio(window, f.window_per_second, f.plain_per_second, "events/s", "the workload", least=0.1)
    yield _ratio("CPU an event, 1,000 `match` patterns", f.many_patterns_cpu, f.few_patterns_cpu, "µs", "50", most=1.3)


def bursts(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    for name, what in (
        ("release", f"One `latest` event releasing {f.released:,.0f} partitions"),
        ("fan_out", f"{f.fanned:,.0f} events for a fan-out to 1,000 keys"),
    ):
        seconds, same, sharded = (getattr(f, f"{name}_{each}") for each in ("seconds", "slowest", "sharded_slowest"))
        yield _plain(what, seconds, " s")
        yield _plain("Meanwhile, the slowest run of a trigger on the same shard", 1_000 * same, " ms", most=500)
        yield _plain("With `--shards 2`, the slowest on either", 1_000 * sharded, " ms", most=500)


def large_state(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    waiting = f"{f.waiting:,.0f} waiting"
    yield _ratio(f"CPU an event, {waiting}", f.large_state_cpu, f.small_state_cpu, "µs", "1,000 waiting", most=1.5)
    yield _plain("Memory a waiting partition", f.waiting_bytes, " bytes", most=1024)
    yield _plain("Memory a waiting partition, after a restore", f.restored_bytes, " bytes", most=1024)
    yield _ratio(f"Restoring {waiting}", f.restore_seconds, f.bare_read_seconds, "s", "bare read and decode", most=2)
    yield _plain(f"`explain`, {waiting}", f.explain_seconds, " s")
    yield _plain(f"`assets list`, {waiting}", f.assets_list_seconds, " s")


def settled(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    what = "Memory a settled hourly partition"
    yield _plain(f"{what}, {f.triggers:,.0f} triggers and 3 years", f.hourly_bytes, " bytes", most=40)
    yield _ratio(f"{what}, 30 years", f.longer_bytes, f.hourly_bytes, "bytes", "3 years", most=_NO_GROWTH)
    yield _plain("Memory a settled key of 32 characters that is no time", f.untimed_bytes, " bytes", most=200)


def ledger(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    records = f"a ledger of {f.records:,.0f}"
    yield _plain(
        f"A new trigger takes {f.history:,.0f} keys of history from {records}", f.recall_seconds, " s", most=30
    )
    yield _plain("Meanwhile, the slowest run of a trigger on the same shard", 1_000 * f.recall_slowest, " ms", most=500)
    for figure, what, unit in (
        ("restored_mib", "Memory after a restart", "MiB"),
        ("restore_seconds", "A restart", "s"),
    ):
        large, small = (getattr(f, f"{size}_{figure}") for size in ("large", "small"))
        yield _ratio(f"{what}, with {records}", large, small, unit, "1,000", most=_NO_GROWTH)
    yield _ratio(f"Memory after writing {records}", f.large_written_mib, f.small_written_mib, "MiB", "1,000")


def beside(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    other = "the other checkout"
    yield _ratio("Throughput", f.ours_per_second, f.theirs_per_second, "events/s", other, least=0.85)
    yield _ratio("CPU an event", f.ours_cpu, f.theirs_cpu, "µs", other)
    for load, words in (("idle", "idle"), ("busy", "at 1,000 events/s")):
        for rank in ("median", "p99"):
            ours, theirs = (getattr(f, f"{side}_{load}_{rank}") for side in ("ours", "theirs"))
            yield _ratio(f"Publish to run, {words}, {rank}", ours, theirs, "ms", other, most=1.15)


def scaling(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    yield _ratio("10 runners, 100 runs of 2 s", f.seconds, f.ideal_seconds, "s", "the ideal", most=1.3)


def job_latency(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    for rank in ("median", "p99"):
        ours, run = (getattr(f, f"{name}_{rank}") for name in ("function", "run"))
        yield _ratio(f"Publish to a `Runner`'s function, idle, {rank}", ours, run, "ms", "publish to run", most=2)


def empty_jobs(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    for concurrency in (1, 16):
        what, ours = f"Jobs that do nothing, one process, {concurrency} at a time", getattr(f, f"ours_at_{concurrency}")
        yield _plain(what, ours, " runs/s", least=500)
        if theirs := getattr(f, f"theirs_at_{concurrency}", None):
            yield _ratio(what, ours, theirs, "runs/s", "the other checkout", least=1)


def many_jobs(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    for figure, what, unit in (
        ("threads", "threads", "threads"),
        ("files", "open files", "files"),
        ("idle_percent", "idle CPU", "% of a core"),
        ("mib", "memory", "MiB"),
    ):
        many, few = (getattr(f, f"{size}_{figure}") for size in ("many", "few"))
        yield _ratio(f"One process with 300 jobs: {what}", many, few, unit, "30 jobs", most=1.5)
    burst = "One process with 300 jobs: peak memory, with a 6 MB burst of other runs"
    yield _plain(burst, f.many_burst_mib, " MiB", most=150)


def repairs(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    for what, ours in (("`explain --upstream`", f.upstream_seconds), ("`runs rerun --failed`", f.rerun_seconds)):
        yield _ratio(f"{what}, {f.past_runs:,.0f} past runs", ours, f.explain_seconds, "s", "`explain`", most=3)


def history(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    for name, what in (
        ("renamed", "A new runner, after another group"),
        ("added", "A new trigger's runner"),
        ("first", "A new runner, after a consumer of another kind"),
    ):
        for figure, unit in (("ms", "ms of CPU"), ("mib", "MiB")):
            huge, small = (getattr(f, f"{size}_{name}_{figure}") for size in ("huge", "small"))
            yield _ratio(f"{what}, 300,000 past runs", huge, small, unit, "1,000", most=1.5)


def index(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    for size in ("large", "huge"):
        ours = {name.removeprefix(f"{size}_"): value for name, value in vars(f).items()}
        runs = f"{ours['runs']:,.0f} runs"
        for name, what in (
            ("list", "`runs list`, the slowest filter"),
            ("show", "`runs show`"),
            ("backfills", "`triggers backfills`"),
            ("retract", "`assets retract --dry-run`"),
        ):
            yield _ratio(f"{what}, {runs}", ours[f"{name}_ms"], ours[f"small_{name}_ms"], "ms", "1,000", most=1.5)
            yield _plain(f"{what}, {runs}, memory", ours[f"{name}_mib"], " MiB", most=100)
        yield _plain(f"`serve`, {runs}, memory", ours["serve_mib"], " MiB", most=200)
        yield _plain(f"The slowest page, {runs}", ours["page_ms"], " ms", most=300)
        yield _plain(f"The slowest preview, {runs}", ours["preview_ms"], " ms", most=300)
        building, bare = ours["build_seconds"], ours["bare_seconds"]
        yield _ratio(f"Building the index, {runs}", building, bare, "s", "bare read and decode", most=3)
        yield _plain(f"Building the index, {runs}, memory", ours["build_mib"], " MiB")
        yield _plain(f"The index's size a run, {runs}", ours["bytes"], " bytes")


def undeclared(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    for flood, words in (("large", "10,000 undeclared names of 30 KB"), ("many", "100,000 undeclared names")):
        for figure, what, unit in (
            ("worker_mib", "the worker", "MiB"),
            ("restarted_mib", "the worker after a restart", "MiB"),
            ("explain_mib", "`explain`", "MiB"),
            ("explain_ms", "`explain`", "ms"),
            ("list_ms", "`assets list`", "ms"),
            ("page_ms", "the slowest web page", "ms"),
            ("other_page_ms", "another page meanwhile", "ms"),
        ):
            ours, usual = (getattr(f, f"{name}_{figure}") for name in (flood, "usual"))
            yield _ratio(f"{words}: {what}", ours, usual, unit, "without them", most=2)


def idle(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    yield _plain("Idle with 10,000 scheduled triggers, of a core", f.idle_percent, "%", most=3)
    yield _plain("Idle with 10,000 scheduled triggers, memory", f.idle_scheduled_mib, " MiB", most=100)


def start_up(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    for what, ours in (("`streamer --help`", f.help_ms), ("Importing `Publisher`", f.publisher_ms)):
        yield _ratio(what, ours, f.libraries_ms, "ms", "confluent_kafka and fastavro", most=3)


def validate(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    yield _plain("`validate` of 5,000 triggers", f.valid_seconds, " s")
    yield _plain("Refusing an over-long definition in a 2 MB file", f.too_long_seconds, " s")


def pages(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    slowest = max(vars(f).values())
    yield _plain("The slowest web page, with 5,000 triggers and 100,000 runs", slowest, " ms", most=300)


def watching(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    yield _ratio("A poll of 100,000 files, none new", f.poll_seconds, f.bare_seconds, "s", "bare `scandir` and `stat`")
    yield _plain("A poll of 100,000 files, all new, until they are committed", f.first_seconds, " s")
    yield _plain("Taking over a watch of 100,000 files", f.restore_seconds, " s")


def tables(f: SimpleNamespace, airflow: SimpleNamespace | None) -> Iterator[Row]:
    for kind in ("Delta", "Iceberg"):
        for poll, words in (("idle", "no new commit"), ("commit", "one new commit"), ("first", "the first look")):
            large, small = (getattr(f, f"{kind.lower()}_{size}_{poll}_ms") for size in ("large", "small"))
            bound = {} if poll == "first" else {"most": _NO_GROWTH}
            yield _ratio(f"{kind}, 100,000 files, {words}", large, small, "ms", "1,000", **bound)


_ROWS = {
    each.__name__: each
    for each in (
        throughput,
        latency,
        beside,
        job_latency,
        empty_jobs,
        scaling,
        many_jobs,
        shapes,
        dependencies,
        bursts,
        large_state,
        settled,
        ledger,
        repairs,
        history,
        index,
        undeclared,
        idle,
        start_up,
        validate,
        pages,
        watching,
        tables,
    )
}


def table(results: Mapping[str, Mapping[str, float]], airflow: Mapping[str, float] | None) -> str:
    peer = SimpleNamespace(**airflow) if airflow else None
    rows = [row for name in _ROWS if name in results for row in _ROWS[name](SimpleNamespace(**results[name]), peer)]
    return "\n".join(
        f"| {' | '.join(row)} |" for row in [("measure", "result", "ratio", "target"), ("---",) * 4, *rows]
    )
