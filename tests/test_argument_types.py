"""Top-level functions reject an argument of the wrong type with an `InputError` that names the expected one."""

import pytest

import qusfc


def test_probabilities_rejects_swapped_arguments():
    with pytest.raises(qusfc.InputError, match="Machine"):
        qusfc.probabilities([[0.9, 0.2]], qusfc.Machine())


def test_to_csv_rejects_a_result_of_learn(tmp_path):
    with pytest.raises(qusfc.InputError, match="sweep"):
        qusfc.to_csv(qusfc.learn("00", backend="native", seed=1), tmp_path / "a.csv")
