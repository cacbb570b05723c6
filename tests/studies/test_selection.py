import pickle

import pytest

import qusfc


@pytest.fixture(scope="module")
def study():
    return qusfc.sweep(vary={"tolerance": [0.01, 0.1], "weight": [0.5, 0.8]}, shots=None, trials=20, seed=1)


def test_tolerance_keyword_selects_along_its_axis(study):
    expected = study.isel(tolerance=0)
    assert study.sel(tolerance=0.01).identical(expected)
    assert study.sel({"tolerance": 0.01}).identical(expected)
    assert study.sel(tolerance=0.02, method="nearest").identical(expected)
    assert study.sel(weight=0.8).sel(tolerance=0.01).identical(expected.isel(weight=1))
    assert pickle.loads(pickle.dumps(study)).sel(tolerance=0.01).identical(expected)  # noqa: S301


def test_tolerance_keyword_selects_from_one_statistic(study):
    assert study.mean_generations.sel(tolerance=0.1, weight=0.5) == study.mean_generations.values[1, 0]
    assert (2 * study["trials"]).sel(tolerance=0.1).dims == ("weight",)


def test_tolerance_keyword_without_that_axis_is_rejected(study):
    with pytest.raises(qusfc.InputError, match="cannot select tolerance"):
        study.isel(tolerance=0).sel(tolerance=0.1)


def test_inexact_match_keeps_the_tolerance_of_xarray(study):
    assert study.sel({"weight": 0.51}, method="nearest", tolerance=0.05).weight == 0.5
    with pytest.raises(KeyError):
        study.sel({"weight": 0.6}, method="nearest", tolerance=0.05)
