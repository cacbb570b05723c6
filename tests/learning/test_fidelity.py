import math

import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import qusfc

probability_pairs = st.lists(st.sampled_from([0, 1]) | st.floats(1e-3, 1 - 1e-3), min_size=2, max_size=2)


@given(probability_pairs, probability_pairs)
def test_fidelity_matches_equation_5(probabilities, target):
    assert qusfc.fidelity(probabilities, target) == pytest.approx(
        reference.compute_fidelity(probabilities, target), abs=1e-12
    )


@pytest.mark.parametrize("probabilities", [[0.5, math.nan], [0.5, 1.1], [0.5] * 3, ["a", "b"], [[0.5, 0.5], [0.5]]])
def test_fidelity_rejects_invalid_probabilities(probabilities):
    with pytest.raises(qusfc.InputError, match="probabilities"):
        qusfc.fidelity(probabilities, "00")
