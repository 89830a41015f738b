"""Every size limit, in one place. They keep each Kafka record well below the broker's 1 MB."""

KIB = 1024

NAME_LENGTH = 1_500
KEY_LENGTH = 250
JSON_BYTES = 64 * KIB
NESTING_LEVELS = 32
CONDITION_OPERANDS = 1_000
TRIGGER_BYTES = 256 * KIB
DEFINITIONS_BYTES = 16 * KIB * KIB
FAN_OUT_KEYS = 1_000
ROLLUP_MEMBERS = 10_000
TRIGGER_MEMBERS = 50_000  # over all of a trigger's rollups: one record remembers them
WAITING_PARTITIONS = 1_000_000
RUN_EVENTS = 1_000
RUN_BYTES = 900 * KIB
REMEMBERED_IDS = 10_000  # in one partition
IDS_A_RECORD = 256
FOLD_BYTES = 64 * KIB * KIB  # of the ledger in the router at once, for history
SETTLED_KEYS = 1_000_000  # of one trigger, that are no times
RANGE_KEYS = 1_000_000
REMEMBERED_COMMANDS = 100
ID_DIGEST_BYTES = 8
MESSAGE_LENGTH = 2_000
OUTPUT_BYTES = 16 * KIB
RESULT_BYTES = 4 * KIB * KIB  # of a job's result file
LOG_BYTES = KIB * KIB  # kept of each attempt's output
RUNNER_SLOTS = 256  # Each of a runner's records lists all the runs that it holds.
BURST_TICKS = 100_000  # A backfill or catch-up fires so many at once, and then one a millisecond.

OFFSETS = 1_000
FARTHEST_OFFSET = 10_000  # Periods are stepped through, since the calendar has gaps and repeats.
OFFSET_KEYS = 10_000  # the partitions that one event counts for
COUNTED_EVENTS = 1_000_000
UNBATCHED_EVENTS = 100_000  # that wait in one partition under `max_events`, where each keeps its body
RUN_PARTITIONS = 1_000
RUN_KEYS_BYTES = 256 * KIB
MATCH_PATTERNS = 10_000
PRIORITY = 1_000_000
POOL_SLOTS = 100_000
POOL_REQUESTS = 100  # One trigger has so many places in a pool's queue. Its other runs join as these leave.
FOLLOWED_RUNS = 100  # unfinished ones of one partition
BACKFILL_KEYS = 1_000
QUEUED_RERUNS = 100_000
RERUN_BYTES = 920 * KIB
REASON_LENGTH = 500
