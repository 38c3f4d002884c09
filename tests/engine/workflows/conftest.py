import pytest
from waiting import Clock, Notes


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def notes():
    return Notes()


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "run.jsonl"
