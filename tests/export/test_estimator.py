"""The estimator's costs and range, against the layer times that they come from."""

import math

import pytest

from irsr.benchmarks.estimator_error import accuracy, fit, read_tables
from irsr.export.estimate import COSTS_US, RANGE, layer_ms
from irsr.export.layers import Layer


@pytest.fixture
def tables(shared):
    return read_tables(shared / "reference/layer_timings.csv")


def test_the_costs_are_the_fit_to_all_five_tables(tables):
    assert len(tables) == 5
    assert fit(tables.values()) == COSTS_US


def test_the_range_is_what_leaving_each_table_out_gives(tables):
    ratios = [each.left_out_ratio for each in accuracy(tables)]
    assert (math.floor(10 * min(ratios)) / 10, math.ceil(10 * max(ratios)) / 10) == RANGE


def test_a_table_that_is_left_out_has_no_say_in_its_own_estimate():
    layers = [
        Layer("", "Conv", "FLOAT16", "NPU", [], [(1, 8, side, side)], 999 * side, 64 * side**2)
        for side in (16, 50, 128, 300)
    ]
    tables = {
        name: [(layer, slowness * layer_ms(layer)) for layer in layers]
        for name, slowness in (("usual", 1), ("slow", 2))
    }
    assert [each.left_out_ratio for each in accuracy(tables)] == pytest.approx([0.5, 2], rel=0.01)
