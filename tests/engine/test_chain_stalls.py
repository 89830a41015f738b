"""What it costs to find the partitions that wait for an empty period."""

from streamer.engine import chain_stalls
from streamer.testing import simulate
from tests.support.stories import at, event


def test_a_skip_is_checked_against_its_own_segment_and_not_every_waiting_partition(monkeypatch):
    segments, checked, check = [f"s{number}" for number in range(20)], [], chain_stalls._stuck_before
    monkeypatch.setattr(chain_stalls, "_stuck_before", lambda *both: checked.append(both) or check(*both))
    chain = {
        "when": "(a | c) & b",
        "partition_by": {"kind": "product", "mappers": ["identity", "start_of_day"]},
        "inputs": {"b": {"offsets": -1}},
        "outlets": ["b"],
        "first_partition": "2026-04-01",
    }
    script = [at("01:00", mark="b", partition_key=f"{each}|2026-04-05") for each in segments]
    script += [event("02:00", "a", f"{each}|2026-04-07") for each in segments]
    script += [at("03:00", skip="a", partition_key=f"{each}|2026-04-06") for each in segments]

    notices = simulate({"assets": ["a", "b", "c"], "triggers": {"t": chain}}, script)

    assert [each.partition_key for each in notices] == [f"{each}|2026-04-07" for each in segments]
    assert len(checked) <= 2 * len(segments)
