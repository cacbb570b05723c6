import pytest

from qusfc import InputError
from qusfc.learning.landscape import acceptable_region, best_fidelity, landscape


@pytest.mark.parametrize("function", [landscape, acceptable_region, best_fidelity])
def test_machine_name_is_rejected_in_place_of_a_machine(function):
    with pytest.raises(InputError, match=r"machine must be a qusfc\.Machine, not 'classical'"):
        function("00", "classical")
