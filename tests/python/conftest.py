import pytest

pytest.register_assert_rewrite("command", "small_models")

from command import Command  # noqa: E402


@pytest.fixture
def cli(tmp_path):
    return Command(tmp_path)
