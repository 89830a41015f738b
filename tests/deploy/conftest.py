import pytest

from tests.deploy.containers import build_image
from tests.deploy.secured import SecuredKafka


@pytest.fixture(scope="module")
def secured(kafka_installed, tmp_path_factory):
    kafka = SecuredKafka(tmp_path_factory.mktemp("secured"))
    with kafka.broker:
        yield kafka


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return build_image(tmp_path_factory.mktemp("image"))
