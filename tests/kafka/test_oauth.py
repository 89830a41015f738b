"""OAUTHBEARER on a real broker, whose default validator takes unsigned JWTs."""

import base64
import json
import os
import re
import subprocess
import sys
import time
import traceback
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from streamer import InputError, Publisher
from streamer.errors import KafkaTrouble
from streamer.kafka.connection import Connection
from streamer.kafka.oauth import with_tokens
from streamer.local.broker import LocalKafka
from streamer.local.ports import LOOPBACK, free_ports
from tests.support.deployment import PATIENCE_SECONDS, Deployment, wait_for
from tests.support.http_server import serving
from tests.support.terminal import Terminal
from tests.support.tokens import unsigned_token

ROOT = Path(__file__).parents[2]
NO_TLS = {"security.protocol": "SASL_PLAINTEXT"}
SECRET = "swordfish"
EACH = {"assets": ["a"], "triggers": {"each": {"when": "a"}}}


def manual(marker):
    text = (ROOT / "docs" / "operations.md").read_text("utf-8")
    (block,) = (each for each in re.findall(r"```properties\n(.*?)```", text, re.DOTALL) if marker in each)
    return dict(line.split("=", 1) for line in block.splitlines())


@pytest.fixture(scope="module")
def broker(kafka_installed, tmp_path_factory):
    (port,) = free_ports(1)
    login = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
    settings = {
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config": f'{login} unsecuredLoginStringClaim_sub="broker";',
        "connections.max.reauth.ms": "3600000",  # Without it, a connection outlives its token.
    }
    with LocalKafka(tmp_path_factory.mktemp("oauth"), listeners={"SASL_PLAINTEXT": port}, settings=settings) as broker:
        broker.guarded = f"{LOOPBACK}:{port}"
        yield broker


@pytest.fixture
def deployment(broker, tmp_path):
    """The test looks on through the plain listener."""
    with closing(Deployment(broker.bootstrap_servers, tmp_path, shards=1)) as deployment:
        yield deployment


@pytest.fixture
def aws(monkeypatch, tmp_path):
    variables = {"ACCESS_KEY_ID": "AKIDMADEUP", "SECRET_ACCESS_KEY": SECRET, "EC2_METADATA_DISABLED": "true"}
    variables |= dict.fromkeys(["CONFIG_FILE", "SHARED_CREDENTIALS_FILE"], str(tmp_path / "none"))
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return monkeypatch


def variables(broker, settings):
    named = {f"STREAMER_KAFKA_{name.upper().replace('.', '_')}": value for name, value in (settings | NO_TLS).items()}
    return named | {"STREAMER_BOOTSTRAP_SERVERS": broker.guarded, "PYTHONPATH": str(ROOT)}


def play_every_role(deployment, env):
    """All at once, since each is slow to sign in."""
    Terminal(deployment).apply(EACH)
    deployment.worker(env=env)
    commands = [
        ("subscribe", "--from-beginning", "--count", 2, "--", "echo", "did {{ run.reason }}"),
        ("publish", "a"),
        ("triggers", "fire", "each", "--wait", PATIENCE_SECONDS),
    ]
    processes = [deployment.spawn(*command, env=env) for command in commands]
    assert [process.wait(PATIENCE_SECONDS) for process in processes] == [0, 0, 0]
    assert sorted(re.findall("^did (.*)", processes[0].log.read_text(), re.MULTILINE)) == ["assets", "manual"]


@pytest.mark.extended
def test_every_role_signs_in_with_a_named_function(broker, deployment):
    play_every_role(deployment, variables(broker, manual("oauth_cb") | {"oauth_cb": "tests.support.tokens:short"}))


def test_every_role_signs_in_through_a_token_endpoint(broker, deployment):
    with serving(lambda request: (200, json.dumps({"access_token": unsigned_token(600)[0]}))) as provider:
        settings = {"sasl.oauthbearer.token.endpoint.url": provider.url, "sasl.oauthbearer.client.secret": SECRET}
        play_every_role(deployment, variables(broker, manual("oidc") | settings))


def test_a_publisher_outlives_its_first_token(broker, deployment):
    deployment.create_topics()
    expiries = []

    def fetch(config):
        token = unsigned_token(4)
        expiries.append(token[1])
        return token

    with Publisher(broker.guarded, prefix=deployment.prefix, kafka_config=NO_TLS | {"oauth_cb": fetch}) as publisher:
        publisher.publish("a")
        assert len(expiries) == 1
        wait_for(lambda: time.time() > expiries[0], "the first token to expire")
        publisher.publish("a")
    assert len(expiries) > 1
    assert len(deployment.messages(deployment.names.events)) == 2


def test_a_function_that_fails_is_reported_without_its_words(nowhere):
    def fetch(config):
        raise ConnectionError(SECRET)

    with pytest.raises(KafkaTrouble, match="oauth_cb raised ConnectionError") as failure:
        Connection(nowhere, kafka_config={"oauth_cb": fetch}).producer()
    assert SECRET not in "".join(traceback.format_exception(failure.value))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"oauth_cb": SECRET}, "as MODULE:NAME"),
        ({"oauth_cb": "no_such_module:token"}, "No module named 'no_such_module'"),
        ({"oauth_cb": 5}, "must be a function"),
        ({"oauth_cb": lambda config: SECRET}, "must return the token, and its expiry"),
        ({"oauth_cb": lambda config: (SECRET, time.time() * 1000)}, "in seconds since 1970"),
        ({"oauth_cb": print, "sasl.mechanism": "PLAIN"}, "is for sasl.mechanism=OAUTHBEARER"),
        ({"oauth_cb": print, "security.protocol": "SSL"}, "needs security.protocol=SASL_SSL"),
        (NO_TLS | {"sasl.mechanism": "OAUTHBEARER"}, "needs tokens"),
        (NO_TLS | {"sasl.mechanism": "GSSAPI"}, "Kerberos.*wheels lack"),
        ({"stats_cb": "text"}, "stats_cb"),
        ({"throttle_cb": "text"}, "throttle_cb"),
    ],
)
def test_settings_that_cannot_sign_in_are_explained(nowhere, settings, message):
    with pytest.raises(InputError, match=message) as failure:
        Publisher(nowhere, kafka_config=settings).publish("a")
    assert SECRET not in str(failure.value)


@pytest.mark.parametrize(
    ("brokers", "region"),
    [
        ("b-1.shop.abc123.c2.kafka.eu-west-1.amazonaws.com:9098", "eu-west-1"),
        ("boot-abc123.c1.kafka-serverless.us-east-2.amazonaws.com:9098", "us-east-2"),
        ("kafka.internal:9098", "ap-south-1"),
    ],
)
def test_an_msk_token_is_signed_for_the_region_of_the_brokers(aws, brokers, region):
    """No client is made, so these names are never looked up."""
    aws.setenv("AWS_REGION", "ap-south-1")
    settings = with_tokens(manual("AWS_MSK_IAM"), brokers)
    token, expiry = settings.pop("oauth_cb")(None)

    query = parse_qs(urlsplit(base64.urlsafe_b64decode(token + "==").decode()).query)
    assert re.fullmatch(rf"AKIDMADEUP/\d+/{region}/kafka-cluster/aws4_request", query["X-Amz-Credential"][0])
    assert expiry == pytest.approx(time.time() + 900, abs=60)
    assert settings == {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}


def test_an_msk_token_reaches_the_broker_and_stays_out_of_the_log(aws, broker, deployment):
    """This broker wants a JWT, so its refusal is as far as it can go."""
    env = variables(broker, manual("AWS_MSK_IAM")) | {"AWS_REGION": "eu-west-1"}
    said = deployment.cli("worker", "--metrics-port", 0, "--log-level", "debug", env=env, code=1).stderr

    assert "invalid_token" in said.splitlines()[-1]
    assert not re.search(f"AKIDMADEUP|Signature|{SECRET}", said)


def test_msk_says_what_it_lacks(aws, nowhere):
    with pytest.raises(InputError, match="Set AWS_REGION"):
        Connection(nowhere, kafka_config=manual("AWS_MSK_IAM")).producer()

    aws.setenv("AWS_REGION", "eu-west-1")
    aws.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(KafkaTrouble, match="no AWS credentials were found"):
        Connection(nowhere, kafka_config=manual("AWS_MSK_IAM")).producer()

    aws.setenv("STREAMER_KAFKA_SASL_MECHANISM", "AWS_MSK_IAM")
    script = "import sys; sys.modules['aws_msk_iam_sasl_signer'] = None; from streamer.cli import main; main()"
    command = [sys.executable, "-c", script, "--bootstrap-servers", nowhere, "publish", "a"]
    assert "its `msk` extra" in subprocess.run(command, capture_output=True, text=True).stderr
