import pytest

from tests.support.recorded_jobs import recorded_jobs


@pytest.fixture
def jobs(deployment):
    with recorded_jobs(deployment) as jobs:
        yield jobs
