import pytest

from streamer.local.locks import lock_file
from tests.deploy.containers import build_image
from tests.deploy.secured import SecuredKafka


@pytest.fixture(scope="module")
def secured(kafka_installed, tmp_path_factory):
    kafka = SecuredKafka(tmp_path_factory.mktemp("secured"))
    with kafka.broker:
        yield kafka


@pytest.fixture(scope="session")
def image(request, tmp_path_factory):
    """It takes half a minute, so the first process that needs it builds it for all."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if hasattr(request.config, "workerinput") else own
    with lock_file(shared / "image.lock", wait=True):
        if not (link := shared / "image").exists():
            link.symlink_to(build_image(tmp_path_factory.mktemp("image")))
    return link.readlink()
