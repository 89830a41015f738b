"""What is sent of an attempt's output, on a virtual clock."""

import random

import pytest

from streamer.limits import LOG_BYTES
from streamer.messages.logs import LogChunk
from streamer.redact import Secrets
from streamer.runner.log_chunks import BURST_BYTES, BYTES_A_SECOND, LogChunker
from tests.support.attempts import an_attempt


class Job:
    def __init__(self, **variables):
        self.attempt = an_attempt()
        self.attempt.output.secrets = Secrets(variables)
        self.chunker, self.now = LogChunker(self.attempt, "g", 0), 0
        self.sent, self.compacted = [], {}

    def prints(self, data, *, is_last=False):
        """Gives the text that is sent in the next second."""
        self.attempt.output.add(data)
        self.now += 1
        chunks = [(key, LogChunk.decode(value)) for key, value in self.chunker.take(self.now, is_last=is_last)]
        self.compacted.update(chunks)
        self.sent += [chunk for _, chunk in chunks]
        return "".join(chunk.text for _, chunk in chunks)

    def kept(self):
        return "".join(chunk.text for chunk in sorted(self.compacted.values(), key=lambda chunk: chunk.start))


def test_a_line_waits_for_its_end_so_that_a_secret_in_two_writes_is_masked():
    job = Job(DB_PASSWORD="hunter2")
    assert job.prints(b"one\nthe word is hun") == "one\n"
    assert job.prints(b"") == ""
    assert job.prints(b"\x1b[1mter2\npostgres://ann:sword") == "the word is ***\n"
    assert job.prints(b"fish@db/x 10%\r20%") == "postgres://db/x 10%\r"
    assert job.prints(b"", is_last=True) == "20%"
    assert [chunk.is_last for chunk in job.sent] == [False] * 4 + [True]


@pytest.mark.parametrize("seed", range(3))
def test_no_secret_or_character_is_split_in_an_endless_line(seed):
    chance, job = random.Random(seed), Job(TOKEN="abcdefghijklmnopqrstuvwxyz")
    data = "".join("abcdefghijklmnopqrstuvwxyz" + "€" * chance.randrange(9) for _ in range(90_000)).encode()
    while data:
        size = chance.choice([7, 50_000, 1_200_000])
        job.prints(data[:size], is_last=size >= len(data))
        data = data[size:]
    assert set("".join(chunk.text for chunk in job.sent)) == {"*", "€"}


@pytest.mark.parametrize("lines_a_second", [[3_000], [200_000], [0, 0, 1, 9_000, 120_000]])
def test_however_much_is_printed_little_is_sent_and_the_end_is_kept_whole(lines_a_second):
    chance, job, count, seconds = random.Random(1), Job(), 0, 60
    block, printed = b"".join(b"%9d\n" % number for number in range(200_000)), b""
    for _ in range(seconds):
        lines = chance.choice(lines_a_second)
        data = block[: 10 * lines] + b"second %d\n" % (count := count + 1)
        assert job.prints(data).endswith(f"second {count}\n")
        printed = (printed + data)[-LOG_BYTES:]
    job.prints(b"", is_last=True)

    assert sum(len(chunk.text) for chunk in job.sent) <= BURST_BYTES + seconds * BYTES_A_SECOND + LOG_BYTES
    assert job.kept().endswith(printed.partition(b"\n")[2].decode())
    assert len(job.kept()) < 2 * LOG_BYTES
