"""The rules for secrets."""

import random
import string
import time
from types import SimpleNamespace

import pytest

from streamer import redact
from streamer.redact import Secrets, hide, masked, masked_bytes, without_secrets
from streamer.runner import log_forwarding
from streamer.runner.output import Output

HARMLESS = [
    "GET http://api:8080 failed, mail ops@example.com",
    "GET http://api:8080: refused. Mail ops@example.com",
    '{"url":"http://api:8080","owner":"ops@example.com"}',
    '{"url":"http://api","owner":"ops@example.com"}',
    "['bq://shop:sales','ops@example.com']",
    "(http://api:8080),ops@example.com",
    "pulling docker://image:latest failed so tell ops@example.com",
    "s3://lake: denied for ann@example.com",
    "jdbc:sqlserver://db:1433;user=ann@corp",
    "mongodb://a:27017,b:27017/shop?appName=x@y",
    "abfss://raw@lake.dfs.core.windows.net/a",
    "ssh://git@host:22/a",
    "bq://project:set/table@1700000000",
    "https://[::1]:443/@ann",
    "api://x?key=a&sort_key=b&partition_key=c&account_key=42",
    "api://x?max_tokens=5&token_id=7&base_token=ETH&secret_name=db&password_file=/run/p&design=a&assign=b",
    "api://x?page_token=CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA&NextToken=CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA",
    "api://x?pool_token=0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48",
    "db://x?use_password=true&password=&a=1",
    "s3://lake/token=btc/signature=v4/secret=no/part-0.parquet",
    "killed with sig=15 at token=EOF in PWD=/home/ann",
    "if password == given: connect(password=None)",
    "wrong password for ann; the token has expired",
    "100% done, żółć \udc80",
]
# Each with what is left of it for people, and as a name.
SHAPES = [
    ("postgres://ann:{}@db:5432/shop", "postgres://db:5432/shop", "postgres://db:5432/shop"),
    ("redis://:{}@cache", "redis://cache", "redis://cache"),
    ("s3://key:a{}/b+c@lake/a", "s3://lake/a", "s3://lake/a"),
    ("db://ann:my {}@host/t", "db://host/t", "db://host/t"),
    ("db://h/t?password={}", None, "db://h/t"),
    ("https://h/a?sv=1&sig={}%3D&sp=r", "https://h/a?sv=1&sig=***&sp=r", "https://h/a?sv=1&sp=r"),
    ("https://h/a?token={}&key=a", None, "https://h/a?key=a"),
    ("https://h/a?X-Amz-Signature={0}&X-Amz-Security-Token={0}&v=2", None, "https://h/a?v=2"),
    ("https://h/a?v=2&amp;api_key={}&amp;w=3", None, "https://h/a?v=2&amp;w=3"),
    ("https://h/a?v=2\\u0026sig={}\\u0026w=3", None, "https://h/a?v=2\\u0026w=3"),
    ("https://h/a#access_token={}", None, "https://h/a"),
    ("md:shop?motherduck_token={0}{0}", "md:shop?motherduck_token=***", "md:shop"),
    ("mssql://?odbc=UID%3Da%3BPWD%3D{}%3BDSN%3Db", None, "mssql://?odbc=UID%3Da%3BDSN%3Db"),
    ("jdbc:sqlserver://db:1433;password={};user=a@b", None, "jdbc:sqlserver://db:1433;user=a@b"),
    ("Server=db; Password = a {};User Id=ann", "Server=db; Password = ***;User Id=ann", "Server=db;User Id=ann"),
    ("UID=ann;PWD={{a;{}}};DSN=b", "UID=ann;PWD=***;DSN=b", "UID=ann;DSN=b"),
    ("AccountName=a;AccountKey={0}{0}==", "AccountName=a;AccountKey=***", "AccountName=a"),
    ("Password={};Server=db", None, "Password=***;Server=db"),
    ("host=db password='a {}' user=ann", "host=db password=*** user=ann", "host=db password=*** user=ann"),
    ("psql --password={}", None, "psql --password=***"),
]


@pytest.fixture(autouse=True)
def nothing_hidden(monkeypatch):
    monkeypatch.setattr(redact, "_hidden", set())


def secret_of(chance):
    return "Q" + "".join(chance.choices(string.ascii_letters + string.digits + "_-+!$*~", k=chance.randrange(11, 40)))


@pytest.mark.parametrize(("shape", "for_people", "as_name"), SHAPES)
def test_each_shape(shape, for_people, as_name):
    text = shape.format("swordfish1234")
    assert masked(text) == (for_people or shape.format("***"))
    assert without_secrets(text) == as_name
    assert without_secrets(masked(text)) == without_secrets(as_name) == as_name


def test_what_is_around_a_secret_stays():
    text = "GET 'https://h/a?sig=abc' failed (as did https://h/b?sig=abc), with Server=a;Password=abc in use"
    assert masked(text) == text.replace("abc", "***")
    assert masked('{"a":"https://h?sig=abc","b":1}') == '{"a":"https://h?sig=***","b":1}'


@pytest.mark.parametrize("seed", range(5))
def test_text_with_no_secret_is_unchanged(seed):
    chance, secrets = random.Random(seed), Secrets({"TOKEN": "not-in-the-text", "HOME": "example.com"})
    for _ in range(200):
        parts = chance.choices(HARMLESS, k=chance.randrange(1, 6))
        text = "".join(part + chance.choice([", ", "\n", "\r\n", ", and "]) for part in parts[1:]) + parts[0]
        assert (masked(text), without_secrets(text), secrets.masked(text)) == (text, text, text)
        data = text.encode(errors="surrogateescape")
        assert masked_bytes(data) == data


@pytest.mark.parametrize("seed", range(5))
def test_no_planted_secret_survives(seed):
    chance = random.Random(seed)
    for _ in range(200):
        secret = secret_of(chance)
        parts = [shape.format(secret) for shape, *_ in chance.choices(SHAPES, k=3)] + chance.choices(HARMLESS, k=3)
        chance.shuffle(parts)
        text = "".join(chance.choice(["{} ", "{}\n", '"{}", ', "({}) ", "<{}>. "]).format(part) for part in parts)
        for cleaned in (masked(text), without_secrets(text)):
            assert not any(secret[at : at + 6] in cleaned for at in range(len(secret) - 5)), text


def test_one_secret_does_not_uncover_another():
    hide(["postgres://ann:swordfish@private/shop"])
    secrets = Secrets({"PASSWORD": "password", "A_KEY": "abcdef", "B_KEY": "defghi"})
    assert secrets.masked("x?password=real abcdefghi postgres://ann:swordfish@private/shop") == "x?***=*** *** ***"


def test_hidden_values_count_from_eight_characters_and_for_earlier_secrets_too():
    secrets = Secrets({})
    hide(["staging", "8 digits", "first line\n  second line"])
    assert secrets.masked("staging 8 digits second line") == "staging *** ***"
    assert without_secrets("8 digits") == "8 digits"


@pytest.mark.parametrize(
    "unit",
    ["://a:", "://a:b ", "://a:b@", "a", "a ", "?sig=", "password={", ";pwd=a ", "%3Bpwd%3D%7B", "&a", "token=", "'"],
)
def test_the_work_is_linear(unit):
    def seconds(size):
        text, began = f"@ x://u:{unit * (size // len(unit))} ?sig={unit * (size // len(unit))}", time.process_time()
        masked(text), without_secrets(text)
        return time.process_time() - began

    assert seconds(20_000) < 25 * seconds(2_000) + 0.25


def test_the_cut_of_the_output_uncovers_no_secret():
    output = Output(Secrets({}))
    output.add(b"".join(b"https://h/a?sig=" + b"Q" * 3_000 + b"\n" for _ in range(30)))
    assert "sig=***" in output.text() and "Q" not in output.text()


def echoed(echo, chunks, capfdbinary):
    run = SimpleNamespace(trigger="t", partition_keys=())
    pending = iter(chunks)
    echo(SimpleNamespace(run=run, output=Output(Secrets({"TOKEN": "Q" * 9}))))[0](
        SimpleNamespace(read=lambda size: next(pending, b""))
    )
    return capfdbinary.readouterr().out


@pytest.mark.parametrize("echo", [log_forwarding.labelled, log_forwarding.verbatim])
@pytest.mark.parametrize("line_end", ["\n", " "])
def test_an_echo_has_no_secret_however_it_is_written(echo, line_end, capfdbinary):
    chance, line = random.Random(1), f"é https://h/a?sig={'Q' * 500} {'Q' * 9} end{line_end}"
    data = (line * 500).encode()
    cuts = sorted(chance.sample(range(1, len(data)), 200))
    shown = echoed(echo, [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)], capfdbinary)
    assert b"Q" not in shown
    assert shown.decode().count("é") == 500


def test_a_verbatim_echo_changes_nothing_else(capfdbinary):
    data = random.Random(1).randbytes(200_000).replace(b"@", b"") + b"\x1b[31mred\x1b[0m" + b"x" * 200_000 + b"\xc3"
    assert (
        echoed(log_forwarding.verbatim, [data[at : at + 999] for at in range(0, len(data), 999)], capfdbinary) == data
    )


def test_colours_hide_no_secret_from_an_echo(capfdbinary):
    line = b"\x1b[36mpassword\x1b[0m=\x1b[35mswordfish\x1b[0m\n"
    assert echoed(log_forwarding.labelled, [line], capfdbinary) == b"t | password=***\n"
