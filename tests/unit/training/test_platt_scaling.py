import numpy as np
import pytest

from grl_framework.screening.differential.fusion import PlattScaler
from grl_framework.training.platt_scaling import fit_platt_scaler


def test_fit_platt_scaler_recovers_the_log_likelihood_ratio_of_unbalanced_classes():
    rng = np.random.default_rng(0)
    scaler = fit_platt_scaler(rng.normal(0, 2, 20_000), rng.normal(4, 2, 5_000))
    assert (scaler.slope, scaler.shift) == pytest.approx((1, -2), abs=0.08)


def test_fit_platt_scaler_slope_is_non_negative_and_finite():
    rng = np.random.default_rng(0)
    assert fit_platt_scaler(rng.normal(1, 1, 200), rng.normal(0, 1, 200)).slope == 0
    assert 0 < fit_platt_scaler(np.arange(10.0), np.arange(10.0) + 20).slope < 1


def test_platt_scaler_output_has_a_lower_bound():
    assert PlattScaler(1, 0)(-1000) == pytest.approx(np.log(0.02))
