import pytest

from tests.support.services.driving import ListInbox


@pytest.fixture
def inbox():
    return ListInbox()
