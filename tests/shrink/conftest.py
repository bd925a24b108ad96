import pytest

from support.shrinking import Lab


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)
