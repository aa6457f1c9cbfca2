import pytest
from scipy import stats

from ketlearn.core.tails import chi_squared_tail, gamma_quantile


@pytest.mark.parametrize("freedom", [1, 4, 30, 5000])
@pytest.mark.parametrize("tail", [0.5, 0.05, 0.01])
def test_tails_are_near_the_exact_ones(freedom, tail):
    value = stats.chi2.isf(tail, freedom)
    assert chi_squared_tail(value, freedom) == pytest.approx(tail, rel=0.06)
    assert 2 * gamma_quantile(freedom / 2, stats.norm.isf(tail)) == pytest.approx(value, rel=0.04)
