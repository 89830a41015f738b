"""The parts of a runner that need no Kafka."""

import random
import socket
import string
import threading

import pytest

from streamer import limits
from streamer.http.webhooks import Webhook
from streamer.redact import Secrets
from streamer.runner.jobs import Patience, TimedOut
from streamer.runner.output import Output
from tests.support.deployment import wait_for


def test_secret_looking_variables_are_masked_and_others_are_not():
    secrets = Secrets(
        {"DB_PASSWORD": "hunter2", "aws_secret_access_key": "abcd/+", "SSH_KEY": "line-one\nline-two\n"}
        | {"PWD": "/home", "KEYBOARD": "dvorak", "USE_TOKEN": "true", "TOKEN_COUNT": "1"}
    )
    text = "hunter2 abcd/+\n  line-two\n/home dvorak true 1 postgres://ann:swordfish@db/x"
    assert secrets.masked(text) == "*** ***\n  ***\n/home dvorak true 1 postgres://db/x"


@pytest.mark.parametrize("seed", range(20))
def test_no_part_of_a_secret_is_left_wherever_the_output_is_cut(seed):
    chance, secret = random.Random(seed), string.ascii_letters
    output = Output(Secrets({"TOKEN": secret}))
    printed = "".join(chance.choice([secret, secret, "é" * chance.randrange(1 + seed * 5)]) for _ in range(3_000))
    data = f"{printed}\n\x1b[31mthe end\x1b[0m\n\n".encode()
    while data:
        size = chance.randrange(1, 5_000)
        output.add(data[:size])
        data = data[size:]

    assert set(output.text().removesuffix("\nthe end\n\n")) <= {"*", "é"}
    assert len(output.text().encode()) <= limits.OUTPUT_BYTES
    assert output.last_line() == "the end"


def test_the_last_16_kib_are_kept():
    output = Output(Secrets({}))
    output.add(b"a" * 100_000 + b"\xff")
    assert output.text() == "a" * (16 * 1024 - 3) + "\ufffd"


def test_a_webhooks_time_out_closes_its_connection_and_thread_although_bytes_keep_coming():
    hung_up = threading.Event()

    def drip(server):
        with server.accept()[0] as connection:
            try:
                connection.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
                while not hung_up.wait(0.02):
                    connection.sendall(b"x")
            except OSError:
                hung_up.set()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=drip, args=(server,), daemon=True).start()
        with pytest.raises(TimedOut):
            patience = Patience(timeout=0.5, interrupt=threading.Event())
            Webhook(f"http://127.0.0.1:{server.getsockname()[1]}").post({}, "key", 0.5, patience.wait_for)
        wait_for(hung_up.is_set, "the connection to close")
        wait_for(lambda: all(thread.name != "streamer-webhook" for thread in threading.enumerate()), "its thread")
