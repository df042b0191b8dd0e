"""A shop that was running on its own PostgreSQL before Trias came."""

import pytest
from harness.shop import Shop


@pytest.fixture
def shop(tmp_path):
    with Shop(tmp_path) as made:
        yield made
