import pytest

from tests.sandbox.audit import drop_unfinished_line


@pytest.mark.parametrize(
    ("written", "kept"), [('{}\n{}\n{"kind', "{}\n{}\n"), ("{}\n", "{}\n"), ('{"kind', ""), ("", "")]
)
def test_only_the_line_that_a_killed_server_left_unfinished_is_dropped(tmp_path, written, kept):
    (log := tmp_path / "audit.log").write_text(written)

    drop_unfinished_line(log)

    assert log.read_text() == kept
