"""A deployment with something in every state, and markup wherever a user can put text."""

from streamer import times
from streamer.messages.formats import RUN_STATUS
from streamer.publish.publisher import Publisher

MARKUP = "<img src=x onerror=alert(1)>\"'<script>alert(2)</script>"
ODD_ASSET = "a/../b//c?d=1&e#f %2F<marquee>ż"
DAYS = {"kind": "rollup", "upstream_mapper": "start_of_day", "window": "day"}

DEFINITIONS = {
    "project": "shop",
    "assets": {
        "sales": {"uri": "s3://lake/sales", "group": "erp", "description": MARKUP},
        **dict.fromkeys([ODD_ASSET, "clicks", "inventory", "report", "customers", "consent", "inbox", "never"]),
    },
    "triggers": {
        "daily": {
            "description": MARKUP,
            "when": "sales & clicks",
            "partition_by": "start_of_day",
            "inputs": {"clicks": {"mapper": DAYS}},
            "outlets": ["report"],
        },
        "late": {"when": "report & inventory", "partition_by": "identity", "deadline": {"after": "1s"}},
        "odd": {"when": f'"{ODD_ASSET}"', "partition_by": "identity", "params": {"note": MARKUP}},
        "mailing": {"when": "customers & consent", "partition_by": "identity"},
        "paused": {"when": "inventory", "partition_by": "identity"},
        "nightly": {"when": "never & schedule", "schedule": "0 0 29 2 *"},
        "untouched": {"when": "never", "partition_by": DAYS},
        "posted": {"when": "inbox"},
    },
}

EVENTS = [
    {"asset": "s3://lake/sales", "partition_key": "2026-04-22", "extra": {"rows": 7}},
    {"asset": "sales", "partition_key": "2026-04-23"},
    {"asset": "sales", "partition_key": MARKUP},
    *({"asset": "clicks", "partition_key": f"2026-04-22T{hour:02}"} for hour in range(24)),
    *({"asset": "clicks", "partition_key": f"2026-04-23T{hour:02}"} for hour in range(20)),
    {"asset": "inventory", "partition_key": "eu"},
    {"asset": "inventry"},
    {"asset": ODD_ASSET, "partition_key": MARKUP, "id": MARKUP, "source": MARKUP, "extra": {MARKUP: MARKUP}},
    *({"asset": "customers", "partition_key": f"customer-{number:03}"} for number in range(130)),
    {"asset": "consent", "partition_key": "customer-007"},
]


def stock(deployment):
    deployment.apply(DEFINITIONS)
    deployment.worker()
    deployment.cli("triggers", "pause", "paused")
    with Publisher.over(deployment.connection) as publisher:
        publisher.publish_many(EVENTS)
    deployment.produce(deployment.names.events, MARKUP.encode())
    for run in deployment.runs(3):
        outcome = {"status": "failed", "message": MARKUP} if run.trigger == "odd" else {"status": "succeeded"}
        status = {"run_id": run.run_id, "trigger": run.trigger, "at": times.now(), "group": "jobs", **outcome}
        deployment.produce(deployment.names.control, RUN_STATUS.encode(status))
    deployment.notices(2)
    deployment.settle()
