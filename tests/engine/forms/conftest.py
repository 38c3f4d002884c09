import pytest
from readers import Desk, Reader


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
def reader():
    reader = Reader()
    reader.means("Yes please", reply="yes")
    reader.means("Forget it", reply="cancel", aside="cancels")
    return reader
