from contextlib import closing

import pytest

from tests.support.deployment import Deployment
from tests.web.server import TOKEN, Server
from tests.web.shop import stock


@pytest.fixture(scope="package")
def shop(kafka, tmp_path_factory):
    """Tests share it, so they publish only to `inbox`."""
    with closing(Deployment(kafka.bootstrap_servers, tmp_path_factory.mktemp("shop"))) as deployment:
        stock(deployment)
        yield deployment


@pytest.fixture(scope="package")
def server(shop):
    return Server(shop, token=TOKEN).wait_until("live")


@pytest.fixture(scope="package")
def tokenless(shop):
    return Server(shop).wait_until("live")
