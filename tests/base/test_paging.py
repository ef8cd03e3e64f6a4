from datetime import UTC, datetime

import pytest

from app.base.paging import Cursor


def test_a_cursor_keeps_the_form_that_callers_have_stored():
    cursor = Cursor(datetime(2024, 1, 1, 0, 0, 0, 7, UTC), "job_1")

    assert str(cursor) == "1704067200000007-job_1"
    assert (
        Cursor.parse("1704067200000007-job_1") == Cursor.parse("1704067200000007.job_1") == cursor
    )


@pytest.mark.parametrize("text", ["", "x", "1-", "1-\0", f"{'9' * 18}-job_1", "١-job_1"])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="next_cursor"):
        Cursor.parse(text)
