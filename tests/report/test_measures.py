import json

import numpy as np
import pytest

from rads_jax.report.measures import measure_rows


def measure(rows):
    """Under Algorithm 1 at three votes of four."""
    return measure_rows([{"path": str(i)} | row for i, row in enumerate(rows)], "agreement", 0.75)


def row(votes, confidence, plain, domain="a", corruption=""):
    """An image of class y."""
    label = max(votes, key=votes.count)
    return {
        **{"domain": domain, "corruption": corruption, "true_label": "y", "view_labels": votes},
        **{"error": None, "blank": False},
        "answers": {
            "agreement": {"label": label, "score": votes.count(label) / len(votes)},
            "confidence": {"label": plain, "score": confidence},
        },
    }


ROWS = [
    row("yyyy", 0.6, "y", "a", "fog"),
    row("nnnn", 0.9, "n", "a", "frost"),
    row("nyyy", 0.8, "n", "b", "fog"),
    row("nnyy", 0.7, "y", "b", "frost"),
]


def test_figures_worked_out_by_hand():
    measures = measure([*ROWS, {"error": "empty"}])
    assert (measures["images"], measures["errors"]) == (4, 1)
    assert measures["auc"] == pytest.approx(
        {"agreement": (3 / 2 + 2 / 3) / 4, "confidence": (1 / 3 + 1 / 2) / 4}, abs=1e-4
    )
    assert measures["augrc"] == pytest.approx({"agreement": 0.21875, "confidence": 0.375}, abs=1e-4)
    assert measures["unanimous"] == {"share": 0.5, "error": 0.5}
    del measures["decisions"]["gain_interval"]
    assert measures["decisions"] == {
        **{"coverage": 0.75, "accuracy": 0.6667},
        **{"abstained_accuracy": 0.0, "confidence_accuracy": 0.3333},
    }
    assert measures["auc_by_num_styles"] == {"1": 0.25, "2": 0.3125, "3": 0.5, "4": 0.5417}
    assert [x["auc"]["agreement"] for x in measures["domains"].values()] == [0.5, 0.75]
    assert [x["accuracy"]["agreement"] for x in measures["corruptions"].values()] == [1, 0]
    assert measures["corruption_mean"]["auc"] == {"agreement": 0.5, "confidence": 0.25}
    curves = measures["curves"]
    assert curves["abstained"][::5] == [0, 0.25, 0.5, 0.75]
    assert curves["accuracy"]["confidence"][::5] == [0.5, 0.3333, 0, 0]
    assert curves["abstained_accuracy"]["confidence"][::5] == [None, 1, 1, 0.6667]


def test_what_is_undefined_is_null():
    measures = measure([row("nnyy", 0.5, "y")] * 4)
    assert measures["unanimous"]["error"] is None
    assert measures["decisions"]["accuracy"] is measures["decisions"]["gain_interval"] is None
    json.dumps(measures, allow_nan=False)


def test_the_gain_over_confidence_is_paired():
    rng = np.random.default_rng(0)
    rows = []
    for against in rng.integers(0, 2, 200):
        answer, other = ("yn", "ny")[int(rng.random() < 0.2 + 0.3 * against)]
        rows.append(row(answer * (4 - against) + other * against, 1 - against / 4, answer))
    measures = measure(rows)
    low, high = measures["auc_interval"]["agreement"]
    assert low + 0.04 < measures["auc"]["agreement"] < high - 0.04
    assert measures["auc_gain_interval"]["agreement"] == [0, 0]
    assert measures["decisions"]["gain_interval"] == [0, 0]


def test_a_blank_picture_is_never_accepted():
    decisions = measure([ROWS[0], ROWS[1] | {"blank": True}, *ROWS[2:]])["decisions"]
    assert (decisions["coverage"], decisions["accuracy"]) == (0.5, 1)


def test_copies_of_a_picture_do_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    rows = [row(rng.choice(["yyyy", "nnnn"]).item(), 1, "y") | {"path": str(i)} for i in range(20)]
    once, copied = (measure(x)["auc_interval"]["agreement"] for x in (rows, rows * 10))
    assert copied == pytest.approx(once, abs=1e-3)


def test_the_mean_over_corruptions_narrows_with_other_pictures_and_not_with_copies():
    outcomes = np.random.default_rng(0).choice(["yyyy", "nnnn"], 40).tolist()
    rows = [row(votes, 1, "y", corruption=name) for name in "abcdefghi" for votes in outcomes]
    copies = [x | {"path": str(i % 40)} for i, x in enumerate(rows)]
    one, others, copied = (
        np.ptp(measure(x)["corruption_mean"]["auc_interval"]["agreement"])
        for x in (copies[:40], rows, copies)
    )
    assert copied == pytest.approx(one, abs=1e-3)
    assert others == pytest.approx(one / 3, rel=0.15)
    assert measure(ROWS[:3])["corruption_mean"]["auc_interval"] is None
