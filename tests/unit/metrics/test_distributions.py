import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import betaincinv, ndtri, stdtrit

from grl_framework.metrics.distributions import (
    compute_beta_quantile,
    compute_normal_quantiles,
    compute_t_critical_value,
)

shape_parameters = st.floats(-3, 6).map(lambda exponent: 10**exponent)


@settings(deadline=None, max_examples=300, derandomize=True)
@given(shape_parameters, shape_parameters, st.sampled_from([0.000125, 0.025, 0.975, 0.999875]))
def test_compute_beta_quantile_matches_scipy(a, b, level):
    assert compute_beta_quantile(a, b, level) == pytest.approx(betaincinv(a, b, level), rel=1e-5, abs=1e-12)


@pytest.mark.parametrize("degrees_of_freedom", [0.99, 1, 2.5, 39, 999.5])
def test_compute_t_critical_value_matches_scipy(degrees_of_freedom):
    expected = stdtrit(degrees_of_freedom, 0.975)
    assert compute_t_critical_value(degrees_of_freedom) == pytest.approx(expected, rel=1e-11)


def test_compute_normal_quantiles_matches_scipy():
    levels = [[1e-9, 0.3], [0.5, 0.975]]
    assert compute_normal_quantiles(levels) == pytest.approx(ndtri(levels))
