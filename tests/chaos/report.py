"""What a run of the harness found."""

from collections import Counter
from dataclasses import dataclass, field
from statistics import median

from tests.chaos.workload import kind_of

RECOVERY_TARGET_SECONDS = 15
_EXAMPLES = 5
FINDINGS = ("lost", "doubled", "wrong", "overlapped", "misrecorded", "healthy_but_stuck", "stalled", "crashes")


@dataclass
class Report:
    seed: int
    sabotage: str
    commit: str = ""
    upgraded_from: str | None = None
    judges_recovery: bool = True
    seconds: float = 0
    faults: dict[str, list[bool | None]] = field(default_factory=dict)
    """For each time that a fault was caused, whether it hit; None if it is not aimed."""
    is_checked: bool = False
    events: int = 0
    runs: int = 0
    runs_by_kind: dict[str, int] = field(default_factory=dict)
    ledger_records: int = 0
    failures: int = 0
    """The runs that were reported as failed, to put their outlets in doubt."""
    jobs: int = 0
    ended_jobs: int = 0
    """Those that were killed or ended before they were done."""
    lost: list[str] = field(default_factory=list)
    doubled: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    overlapped: list[str] = field(default_factory=list)
    misrecorded: list[str] = field(default_factory=list)
    healthy_but_stuck: list[str] = field(default_factory=list)
    stalled: list[str] = field(default_factory=list)
    crashes: list[str] = field(default_factory=list)
    recoveries: list[float] = field(default_factory=list)
    replays: int = 0
    """How often a restored shard replayed signals whose runs were committed already."""
    late_commits: list[int] = field(default_factory=list)
    """The broker's error code for each `EndTxn` that was held back."""
    data_loss: dict[str, str | None] = field(default_factory=dict)
    """What went wrong in each scenario, if anything."""

    def note_fault(self, name, hit):
        self.faults.setdefault(name, []).append(hit)

    def note_verdict(self, history, verdict):
        self.is_checked, self.events, self.runs = True, len(history.acknowledged), verdict.required
        self.lost, self.doubled, self.wrong = verdict.lost, verdict.doubled, verdict.wrong
        self.jobs, self.overlapped = len(history.jobs), verdict.overlapped
        self.misrecorded, self.ledger_records = verdict.misrecorded, len(history.ledger or ())
        self.runs_by_kind = dict(sorted(Counter(kind_of(run.trigger) for run in history.runs).items()))
        self.failures = len(history.failed_at)
        self.ended_jobs = sum(not job.is_done for job in history.jobs)

    @property
    def is_correct(self):
        return self.is_checked and not any([*(getattr(self, name) for name in FINDINGS), *self.data_loss.values()])

    @property
    def has_passed(self):
        is_quick = max(self.recoveries, default=0) <= RECOVERY_TARGET_SECONDS
        return self.is_correct and (is_quick or not self.judges_recovery)

    def to_dict(self):
        return {
            "passed": self.has_passed,
            "seed": self.seed,
            "sabotage": self.sabotage,
            "commit": self.commit,
            "upgraded_from": self.upgraded_from,
            "seconds": round(self.seconds),
            "faults": sum(map(len, self.faults.values())),
            "faults_by_kind": {
                name: {"count": len(hits), "hits": None if None in hits else sum(hits)}
                for name, hits in sorted(self.faults.items())
            },
            "checked": self.is_checked,
            "events": self.events,
            "runs": self.runs,
            "runs_by_kind": self.runs_by_kind,
            "ledger_records": self.ledger_records,
            "failures": self.failures,
            "jobs": self.jobs,
            "ended_jobs": self.ended_jobs,
            **{name: len(getattr(self, name)) for name in FINDINGS},
            "examples": {name: getattr(self, name)[:_EXAMPLES] for name in FINDINGS},
            "recovery_seconds": [round(seconds, 1) for seconds in self.recoveries],
            "replays": self.replays,
            "late_commits": self.late_commits,
            "data_loss": {name: problem or "refused, then accepted" for name, problem in self.data_loss.items()},
        }

    def __str__(self):
        summary = self.to_dict()
        lines = [f"Seed {self.seed}: {summary['faults']} faults in {self.seconds / 60:.1f} minutes"]
        for name, kind in summary["faults_by_kind"].items():
            lines.append(f"  {name:32}{kind['count']:4}" + ("" if kind["hits"] is None else f", {kind['hits']} hit"))
        checked = f"{self.events:,} acknowledged events, which require {self.runs:,} runs"
        lines.append(checked if self.is_checked else "The runs were NOT CHECKED, because the deployment stalled")
        for name in FINDINGS:
            lines.append(f"  {name.replace('_', ' '):32}{summary[name]:4}")
            lines += [f"    {example:.1500}" for example in summary["examples"][name]]
        if self.recoveries:
            lines.append(
                f"From a kill until every shard fired again, over {len(self.recoveries)} kills: median "
                f"{median(self.recoveries):.1f} s, maximum {max(self.recoveries):.1f} s "
                f"(target {RECOVERY_TARGET_SECONDS} s)"
            )
        lines.append("Runs by kind: " + ", ".join(f"{kind} {count:,}" for kind, count in self.runs_by_kind.items()))
        lines.append(f"The ledger has {self.ledger_records:,} records, and {self.failures:,} failed runs cast doubts")
        if self.upgraded_from:
            lines.append(f"The deployment began on {self.upgraded_from}")
        lines.append(f"{self.jobs:,} jobs recorded themselves, of which {self.ended_jobs:,} were ended early")
        lines.append(f"Shards were replayed from a checkpoint {self.replays} times")
        if self.late_commits:
            lines.append(f"Kafka obeyed {self.late_commits.count(0)} of {len(self.late_commits)} late EndTxn requests")
        lines += [f"{name}: {outcome}" for name, outcome in summary["data_loss"].items()]
        return "\n".join([*lines, "PASSED" if self.has_passed else "FAILED"])
