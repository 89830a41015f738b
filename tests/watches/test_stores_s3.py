"""A watch of a real S3-compatible server."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager

import pytest

from streamer.local.ports import LOOPBACK, free_ports
from tests.deploy.tools import tool
from tests.integrations.downloads import installed
from tests.integrations.tools import published
from tests.support.deployment import wait_for
from tests.support.terminal import Terminal

KEY, SECRET = "dummy-key", "dummy-secret"
NO_LOOK_UPS = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.devnull, "NO_PROXY": LOOPBACK}


class S3:
    def __init__(self, deployment):
        (self._port,) = free_ports(1)
        self._url, self._deployment, self._terminal = (
            f"http://{LOOPBACK}:{self._port}",
            deployment,
            Terminal(deployment),
        )

    @contextmanager
    def serving(self):
        import boto3

        settings = {"ROOT_USER": KEY, "ROOT_PASSWORD": SECRET, "BROWSER": "off", "UPDATE": "off"}
        env = os.environ | {f"MINIO_{name}": value for name, value in settings.items()}
        folder = self._deployment.folder
        options = ["--quiet", "--address", f"{LOOPBACK}:{self._port}", "--certs-dir", folder / "certs"]
        with subprocess.Popen([tool("minio"), "server", *options, folder / "minio"], env=env) as server:
            try:
                wait_for(self._is_listening, "MinIO")
                yield boto3.client(
                    "s3", "us-east-1", endpoint_url=self._url, aws_access_key_id=KEY, aws_secret_access_key=SECRET
                )
            finally:
                server.kill()

    def limited_to(self, prefix):
        """The options for credentials that may list this prefix of the lake, and nothing else."""
        import boto3

        listing = {"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": ["arn:aws:s3:::lake"]}
        policy = {
            "Version": "2012-10-17",
            "Statement": [listing | {"Condition": {"StringLike": {"s3:prefix": [prefix]}}}],
        }
        sts = boto3.client(
            "sts", "us-east-1", endpoint_url=self._url, aws_access_key_id=KEY, aws_secret_access_key=SECRET
        )
        role = {"RoleArn": "arn:minio:iam:::role/unused", "RoleSessionName": "watch"}
        given = sts.assume_role(**role, Policy=json.dumps(policy))["Credentials"]
        key, secret, token = (given[name] for name in ("AccessKeyId", "SecretAccessKey", "SessionToken"))
        limited = boto3.Session(key, secret, token, "us-east-1").client("s3", endpoint_url=self._url)
        with pytest.raises(limited.exceptions.ClientError, match="AccessDenied"):
            limited.list_objects_v2(Bucket="lake")
        return {"key": key, "secret": secret, "token": token}

    def watch(self, *patterns, catchup=True, **options):
        """The first is that of the asset `a`."""
        options = {"endpoint_url": self._url, "key": KEY, "secret": SECRET} | options
        watch = {"every": "200ms", "catchup": catchup, "options": options}
        assets = {name: {"watch": watch | {"files": files}} for name, files in zip("abc", patterns, strict=False)}
        self._terminal.apply({"assets": assets, "triggers": {"t": {"when": " | ".join(assets)}}})
        (packages,) = installed("s3").parent.glob("lib/*/site-packages")
        path = os.pathsep.join(filter(None, [str(packages), os.environ.get("PYTHONPATH")]))
        return self._deployment.spawn("run", self._deployment.folder / "definitions.yaml", env={"PYTHONPATH": path})

    def notes(self):
        return " ".join(self._terminal.json("explain", "t")[0]["notes"])

    def events(self, count):
        wait_for(lambda: len(published(self._deployment)) >= count, f"{count} events")
        return published(self._deployment)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self._port)) == 0


@pytest.fixture
def s3(deployment, monkeypatch):
    for name, value in NO_LOOK_UPS.items():
        monkeypatch.setenv(name, value)
    return S3(deployment)


@pytest.mark.extended
def test_a_marker_counts_once_it_is_whole_and_each_time_it_is_written(s3):
    s3.watch("s3://lake/in/dt={key}/_SUCCESS")
    with s3.serving() as client:
        client.create_bucket(Bucket="lake")
        slow = {"Bucket": "lake", "Key": "in/dt=slow/_SUCCESS"}
        slow["UploadId"] = client.create_multipart_upload(**slow)["UploadId"]
        part = {"PartNumber": 1, "ETag": client.upload_part(**slow, PartNumber=1, Body=b"abc")["ETag"]}
        client.put_object(Bucket="lake", Key="in/dt=1/part-0.parquet")
        for count in (1, 2):
            client.put_object(Bucket="lake", Key="in/dt=1/_SUCCESS")
            s3.events(count)
        client.complete_multipart_upload(**slow, MultipartUpload={"Parts": [part]})
        events = s3.events(3)

    assert [(each.partition_key, each.extra["size"]) for each in events] == [("1", 0), ("1", 0), ("slow", 3)]
    assert events[0].extra["path"] == "s3://lake/in/dt=1/_SUCCESS"
    assert events[0].extra["version"] != events[1].extra["version"]


@pytest.mark.extended
def test_credentials_for_an_empty_prefix_see_its_first_file_and_no_folder_marker(s3, deployment):
    def first_looks():
        return [each.value() for each in deployment.messages(deployment.names.watches)].count(b"yes")

    with s3.serving() as client:
        client.create_bucket(Bucket="lake")
        client.put_object(Bucket="lake", Key="private/a")
        patterns = ("s3://lake/in/dt={key}/*", "s3://lake/in/dt=1/*", "s3://lake/in/**")
        runner = s3.watch(*patterns, catchup=False, **s3.limited_to("in/*"))
        wait_for(lambda: first_looks() == 3, "each watch's first look")
        for key in ("in/", "in/dt=1/", "in/dt=2/", "in/dt=2/hr=1_$folder$", "in/dt=1/a.csv"):
            client.put_object(Bucket="lake", Key=key)
        wait_for(lambda: sum(each.extra["path"].endswith("a.csv") for each in published(deployment)) == 3, "the file")

    assert [each.extra["path"] for each in published(deployment)] == ["s3://lake/in/dt=1/a.csv"] * 3
    assert "Cannot list" not in runner.log.read_text()


@pytest.mark.thorough
@pytest.mark.parametrize("files", ["s3://lake/in/{key}.csv", "s3://lake/*/{key}.csv"])
def test_a_missing_bucket_and_an_outage_are_explained_and_outlasted(s3, files):
    with s3.serving() as client:
        s3.watch(files)
        wait_for(lambda: "bucket does not exist" in s3.notes(), "the missing bucket", pause=0.5)
        client.create_bucket(Bucket="lake")
        wait_for(lambda: "trouble" not in s3.notes(), "an empty bucket to be no trouble", pause=0.5)
        client.put_object(Bucket="lake", Key="in/1.csv")
        s3.events(1)
    wait_for(lambda: "Cannot list s3://lake/" in s3.notes(), "the outage", pause=0.5)
    with s3.serving() as client:
        client.put_object(Bucket="lake", Key="in/2.csv")
        assert [each.partition_key for each in s3.events(2)] == ["1", "2"]
        wait_for(lambda: "trouble" not in s3.notes(), "the note to go", pause=0.5)


@pytest.mark.thorough
@pytest.mark.parametrize("files", ["s3://lake/in/*", "s3://lake/in/*/*"])
def test_wrong_credentials_are_explained_and_not_shown(s3, files):
    with s3.serving() as client:
        client.create_bucket(Bucket="lake")
        runner = s3.watch(files, secret="mistyped-secret")
        wait_for(lambda: "PermissionError" in s3.notes(), "the refusal", pause=0.5)
        assert "mistyped-secret" not in s3.notes() + runner.log.read_text()
