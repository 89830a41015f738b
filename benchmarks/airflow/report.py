"""The figures, as a table and as the JSON file that the main benchmark reads."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Report:
    version: str
    postgres: str
    scheduler_events_per_second: float
    latency_median_ms: float
    latency_p99_ms: float
    idle_memory_mib: int
    runs_expected: int
    runs_created: int

    def table(self) -> str:
        rows = {
            "scheduler alone": f"{self.scheduler_events_per_second:,.0f} events/s",
            "event to run, median": f"{self.latency_median_ms:,.0f} ms",
            "event to run, p99": f"{self.latency_p99_ms:,.0f} ms",
            "idle memory, without PostgreSQL": f"{self.idle_memory_mib:,} MiB",
            "runs created": f"{self.runs_created:,} of {self.runs_expected:,}",
        }
        title = f"Airflow {self.version}, tuned, on PostgreSQL {self.postgres}"
        return "\n".join([title, *(f"  {measure:<34}{figure}" for measure, figure in rows.items())])

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=2) + "\n")
