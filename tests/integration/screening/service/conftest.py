import pytest

from tests.support.service import load_service_fixture, serve_in_thread


@pytest.fixture(scope="module")
def detector():
    return load_service_fixture().detector


@pytest.fixture(scope="module")
def photo():
    return load_service_fixture().bona_fide


@pytest.fixture(scope="module")
def morph():
    return load_service_fixture().morph


@pytest.fixture(scope="module")
def client(detector):
    with serve_in_thread(detector, max_upload_mb=3) as client:
        yield client
