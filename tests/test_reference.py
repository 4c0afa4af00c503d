"""The literature's results, as `benchmarks/reference.py` defines them."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks import reference
from benchmarks.reference_checks import at_least, exact, simulated

PAGE = Path(__file__).parent.parent / "docs" / f"{reference.PAGE}.md"


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize("study", reference.STUDIES, ids=lambda study: study.__name__)
def test_a_study_agrees_and_the_manual_lists_it(study, tmp_path):
    (tmp_path / reference.PAGE).mkdir()
    _, checks = reference.section(study, tmp_path)
    assert checks
    assert [check for check in checks if not check.holds] == []
    page = PAGE.read_text(encoding="utf-8")
    assert [check.quantity for check in checks if f"| {check.quantity} |" not in page] == []


def test_a_check_can_fail():
    assert exact("", [1, 2], [1, 2 + 9e-7]).holds
    for obtained in ([1, 2 + 2e-6], [1, np.nan], [1], [1, 2, 2]):
        assert not exact("", [1, 2], obtained).holds
    # 300 of their runs and 100 of ours: the difference has twice their standard error.
    assert [simulated("", (0, 1, 300), mean, 100).holds for mean in (7.9, -8.1, np.nan)] == [
        True,
        False,
        False,
    ]
    assert [at_least("", 1, value).holds for value in (1, 0.9, np.nan)] == [True, False, False]
