import math
from dataclasses import replace

import pytest
from studies.quick import get_quick_results

from qusfc.learning.statistics import Interval, Tally
from qusfc.studies.claims import Claim, judge
from qusfc.studies.paper_results import Performance, compare_to_classical


def compute_verdicts(**changes):
    return {claim.name: claim.verdict for claim in judge(replace(get_quick_results(), **changes))}


def replace_figure_4(**changes):
    return replace(get_quick_results().figure_4, **changes)


def swap_machines(machines, first, second):
    tallies = {name: performance.tally for name, performance in machines.items()}
    return compare_to_classical(tallies | {first: tallies[second], second: tallies[first]})


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.2, 0.8, "supported"),
        (-0.1, 0.5, "inconclusive"),
        (-1, 2, "inconclusive"),
        (math.nan, math.nan, "inconclusive"),
        (1.1, 1.2, "contradicted"),
        (-0.2, -0.1, "contradicted"),
    ],
)
def test_verdict_depends_on_simulation_interval(low, high, verdict):
    experiment = Interval(0.5, 0.4, 0.6, 0.95)
    simulation = Interval((low + high) / 2, low, high, 0.95)
    assert Claim("", "", "", "", (0, 1), experiment, simulation).verdict == verdict


def test_quick_reproduction_supports_claims_with_large_effects():
    verdicts = compute_verdicts()
    names = ("delta_0", "delta_pi", "robust", "rising", "agreement", "interference", "region", "targets", "handicap")
    assert {name: verdicts[name] for name in names} == dict.fromkeys(names, "supported")


def test_headline_band_is_sampling_error_of_200_trials():
    (claim,) = (claim for claim in judge(get_quick_results()) if claim.name == "delta_0")
    # Computed from n_c of 7.0 ± 3.7 and 11.24 ± 4.1.
    assert claim.band == pytest.approx((0.300, 0.415), abs=0.005)


def test_swapped_phases_contradict_phase_claims():
    simulation = swap_machines(get_quick_results().figure_4.simulation, "delta_0", "delta_half_pi")
    verdicts = compute_verdicts(figure_4=replace_figure_4(simulation=simulation))
    assert {verdicts[name] for name in ("delta_0", "delta_half_pi", "same_speed", "agreement")} == {"contradicted"}
    assert verdicts["delta_pi"] == "supported"


def test_one_negative_speedup_contradicts_dephasing_claims():
    results = get_quick_results()
    dephased_simulation = results.dephased_simulation | {0.5: results.figure_4.simulation["delta_pi"]}
    verdicts = compute_verdicts(dephased_simulation=dephased_simulation)
    assert verdicts["robust"] == verdicts["rising"] == "contradicted"


def test_bimodal_histogram_contradicts_gaussian_claim():
    bimodal = Performance(Tally(4000, (1000, 1000, *[0] * 20, 1000, 1000)), None)
    simulation = get_quick_results().figure_4.simulation | {"classical": bimodal}
    assert compute_verdicts(figure_4=replace_figure_4(simulation=simulation))["gaussian"] == "contradicted"


def test_missing_measurements_give_inconclusive_verdicts():
    results = get_quick_results()
    experiment = compare_to_classical({name: Tally(30) for name in results.figure_4.experiment})
    controls = {name: control for name, control in results.controls.items() if name != "classical_optimum"}
    verdicts = compute_verdicts(figure_4=replace_figure_4(experiment=experiment), controls=controls)
    assert verdicts["agreement"] == verdicts["handicap"] == "inconclusive"
