"""The contract of GroupConsumer, on a real broker."""

import time

import pytest

from streamer.kafka.errors import MissingTopic
from streamer.kafka.groups import GroupConsumer, GroupRefused
from tests.support.deployment import wait_for

QUICK = {"heartbeat.interval.ms": 100}


@pytest.fixture
def shards(deployment):
    deployment.create_topics()
    return {(deployment.names.signals, number) for number in range(deployment.shards)}


def member(deployment, *, reads, **required):
    return GroupConsumer(deployment.connection, f"{deployment.prefix}.group", reads=reads, required=QUICK | required)


def poll_until(condition, *members):
    wait_for(lambda: [each.poll(0.02) for each in members] and condition(), pause=0)


def test_only_the_leases_that_move_are_revoked_and_while_they_are_still_held(deployment, shards):
    revoked = []
    with member(deployment, reads=False) as first, member(deployment, reads=False) as second:

        def note(partitions):
            revoked.append((set(partitions), set(partitions) <= first.assigned, first.is_closing))

        first.subscribe([deployment.names.signals], on_revoke=note)
        assert first.generation is None
        poll_until(lambda: first.assigned == shards, first)
        generation = first.generation

        second.subscribe([deployment.names.signals])
        poll_until(lambda: second.assigned, first, second)

        moved = set(second.assigned)
        assert (first.assigned, revoked) == (shards - moved, [(moved, True, False)])
        assert first.generation not in (None, generation)
    assert revoked[1:] == [(shards - moved, True, True)]


def test_a_member_that_polls_too_late_loses_its_partitions_and_its_generation(deployment, shards):
    seen = []
    with member(deployment, reads=False, **{"session.timeout.ms": 2_000, "max.poll.interval.ms": 2_000}) as late:
        late.subscribe(
            [deployment.names.signals],
            on_revoke=lambda partitions: seen.append("revoked"),
            on_lose=lambda partitions: seen.append((set(partitions), late.generation, set(late.assigned))),
        )
        poll_until(lambda: late.assigned, late)
        time.sleep(3)  # Not polling is what is tested.
        poll_until(lambda: seen, late)
        assert seen == [(shards, None, set())]


def test_a_reader_commits_only_by_hand_and_can_do_so_as_it_closes(deployment, shards):
    partition = (deployment.names.notices, 0)
    deployment.produce(partition[0], b"a", b"b", b"c")
    with member(deployment, reads=True) as reader:
        reader.subscribe(
            [partition[0]],
            on_assign=lambda partitions: reader.read_from({partition: 1}),
            on_revoke=lambda partitions: reader.commit({partition: (2, "note")}),
        )
        assert wait_for(lambda: reader.poll(0.1)).value() == b"b"
        assert reader.committed([partition])[partition].offset < 0
        reader.pause(True)

    with member(deployment, reads=True) as outsider:
        assert outsider.committed([partition]) == {partition: (2, "note")}


def test_what_waiting_cannot_mend_is_raised(deployment, shards):
    with member(deployment, reads=True, **{"session.timeout.ms": 200}) as hasty:
        with pytest.raises(MissingTopic):
            hasty.require_topic(f"{deployment.prefix}.nothing")
        hasty.subscribe([deployment.names.notices])
        with pytest.raises(GroupRefused, match=f"group {hasty.group}: .*session timeout"):
            poll_until(lambda: False, hasty)
