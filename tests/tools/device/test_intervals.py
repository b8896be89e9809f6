import math
import random
import statistics

import pytest

from kernelopt.tools.device.intervals import geomean_bounds, median_bounds


@pytest.mark.parametrize(
    ("freedom", "table"), [(1, 12.706), (7, 2.365), (11, 2.201), (30, 2.042), (120, 1.980)]
)
def test_a_geometric_means_bounds_follow_students_table(freedom, table):
    logs = [at / freedom for at in range(freedom + 1)]
    bounds = geomean_bounds([math.exp(each) for each in logs])
    error = statistics.stdev(logs) / math.sqrt(len(logs))
    assert math.log(bounds.high / bounds.middle) / error == pytest.approx(table, abs=1e-3)


@pytest.mark.parametrize(("count", "low", "high"), [(5, 0, math.inf), (6, 1, 6), (9, 2, 8), (21, 6, 16)])
def test_the_sign_test_picks_the_tabled_ranks(count, low, high):
    assert median_bounds(range(count, 0, -1)) == (low, (count + 1) / 2, high)


@pytest.mark.parametrize(("bounds", "count"), [(geomean_bounds, 4), (median_bounds, 21)])
def test_intervals_cover_the_truth(bounds, count):
    draws = random.Random(0)
    found = [bounds([1.2 * draws.lognormvariate(0, 0.1) for _ in range(count)]) for _ in range(1000)]
    assert 930 <= sum(low <= 1.2 <= high for low, _, high in found) <= 990
