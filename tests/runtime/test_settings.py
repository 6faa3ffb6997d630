import pytest

import rads_jax as rads
from rads_jax.runtime.files import claim
from rads_jax.runtime.settings import differences


def run(**nss):
    return {"job": "train", "config": {"nss": {"enabled": True} | nss}}


def test_differences_have_both_values_and_see_no_change_in_a_stored_tuple():
    one, other = {"a": {"b": 1, "c": (1, 2)}, "d": 0}, {"a": {"b": 2, "c": [1, 2]}}
    assert differences(one, other) == {"a.b": (1, 2), "d": (0, None)}


def test_a_run_that_recorded_no_spread_had_the_paper_s(tmp_path):
    with claim(tmp_path, run()):
        pass
    refused = pytest.raises(rads.UsageError, match=r"style_spread was 1\.0 and is now 5\.0")
    with refused, claim(tmp_path, run(style_spread=5.0)):
        pass
    with claim(tmp_path, run(style_spread=1.0)):
        pass


def test_the_spread_is_no_difference_with_nss_off():
    assert not differences(run(enabled=False), run(enabled=False, style_spread=5.0))
    assert "config.nss.enabled" in differences(run(enabled=False), run())
