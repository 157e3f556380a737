"""A few states of `make agreement`, which holds the survey against real builds."""

import pytest

from tests.agreement.states import state_of
from tests.agreement.trial import try_state
from tests.agreement.verdicts import Result


@pytest.mark.parametrize(
    ("seed", "result"),
    [
        (90, Result.PASSES),  # a stale CUDA_PATH, and CPATH set
        (184, Result.FAILS),  # cicc is not executable
        (61, Result.FAILS),  # wheels without ptxas, and an older one on PATH
    ],
)
def test_the_survey_and_the_builds_agree(seed, result):
    trial = try_state(state_of(seed))

    assert trial.disagreements == []
    assert {verdict.result for verdict in (*trial.builds, trial.survey)} == {result}
