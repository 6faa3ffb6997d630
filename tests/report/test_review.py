"""The review page, in headless Chromium."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import rads_jax as rads
from rads_jax.report.review import Review, write_review
from tests import tiny

NAMES = ["=1+1", "</script><b>g", "blé"]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a page from disk, and fails if it errs, misses a file or reaches for the network."""
    faults, context = [], browser.new_context(offline=True)

    def open_page(folder):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("requestfailed", faults.append)
        page.on(
            "request", lambda x: x.url.startswith(("file:", "data:", "blob:")) or faults.append(x)
        )
        page.goto((folder / "review.html").as_uri())
        return page

    yield open_page
    context.close()
    assert not faults


@pytest.fixture
def options(stylizer, bank):
    own = {"class_names": NAMES, "preprocessing": {"size": 32}}
    return own | {"model": tiny.brightest_channel, "styles": bank, "stylizer": stylizer}


def texts(page, selector):
    return page.locator(f"main {selector}").all_text_contents()


def test_a_reviewer_sees_the_worst_first_and_exports_corrections(
    visit, options, photos, tmp_path, monkeypatch
):
    monkeypatch.chdir(photos)
    (photos / "0.png").rename('=a,"b" <i>#?é.png')
    (photos / "cut.png").write_text("?")
    Image.new("RGB", (9, 9)).save("blank.png")
    rows = tiny.read_rows(rads.predict("./", tmp_path / "out", min_agreement=0.9, **options).table)
    page = visit(tmp_path / "out")

    decisions = {row["path"].removeprefix("./"): row["decision"] for row in rows}
    paths = texts(page, ".path")
    assert dict(zip(paths, texts(page, ".decision"), strict=True)) == decisions
    assert paths[:2] == ["cut.png", "blank.png"]
    scores = [float(text.split()[1]) for text in texts(page, ".detail")[2:]]
    assert scores == sorted(scores)
    assert set(texts(page, ".label")) <= {"", *NAMES}
    assert page.locator("article").last.locator("figure").count() == 11
    assert Image.open(tmp_path / "out" / "previews" / "0" / "0.jpg").size == (11 * 32, 32)

    page.fill("#slider", "0")
    assert page.inner_text("#counts").split() == ["6", "accept", "1", "abstain", "1", "error"]
    assert "promises nothing" in page.inner_text("#promise")
    page.keyboard.press("Escape")
    page.keyboard.type("/<i>")
    page.keyboard.press("Escape")
    page.keyboard.press("o")
    page.wait_for_function("() => document.querySelector('dialog img').naturalWidth == 32")
    page.keyboard.type("oc@other\n")
    page.fill("#search", "")
    page.keyboard.press("Escape")
    page.keyboard.type("cgone\nykkx")  # Corrects the first and confirms the next, and undoes one.
    page.keyboard.type("jcslip")
    assert page.locator(".correction.wrong").count() == 2  # And @other.
    page.keyboard.press("Escape")

    page = visit(tmp_path / "out")  # Corrections outlive the tab.
    page.select_option("#show", "corrected")
    assert len(texts(page, ".path")) == 2
    with page.expect_download() as download:
        page.click("#export")
    with download.value.path().open(encoding="utf-8", newline="") as file:
        odd, blank = csv.DictReader(file)
    assert (odd["path"], odd["corrected_label"]) == ('./=a,"b" <i>#?é.png', "'@other")
    assert (blank["path"], blank["label"]) == ("blank.png", blank["corrected_label"])

    again = rads.rethreshold(tmp_path / "out", tmp_path / "again", score="soft", threshold=0.8)
    page = visit(tmp_path / "again")
    assert texts(page, ".decision").count("accept") == again.counts["accept"]
    assert page.inner_text("#export") == "Export corrections (2)"


def test_an_evaluation_has_its_curves_and_sure_mistakes_first(visit, options, tmp_path):
    root = tiny.labelled(tmp_path / "in", count=4)
    options |= {"class_names": ["across", "down", "grid"]}
    metrics = rads.evaluate(root, tmp_path / "out", variant="contrast-1", **options)
    page = visit(tmp_path / "out")
    assert page.locator("#curve polyline").count() == len(rads.SCORES)
    assert f"{1 - metrics['decisions']['accuracy']:.1%} of the accepted" in page.inner_text(
        "#counts"
    )
    wrong = [text.startswith("wrong") for text in texts(page, ".truth")]
    assert wrong == sorted(wrong, reverse=True)
    page.select_option("#show", "wrong")
    assert len(texts(page, ".path")) == round(12 * (1 - metrics["accuracy"]["weighted"]))
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360


def test_100_000_rows_are_paged(browser, tmp_path):
    (tmp_path / "rads-run.json").write_text(json.dumps({"images": {}}))
    row = {"decision": "accept", "label": "a", "plain_label": "a", "plain_confidence": 0.5}
    row |= {"blank": False, "votes": {"a": 10}, "view_labels": ["a"] * 10}
    scores = np.random.default_rng(0).permutation(100_000) / 100_000
    rows = (row | {"path": f"{i}.jpg", "score": x} for i, x in enumerate(scores.tolist()))
    write_review(tmp_path, Review("many", "soft", 0.25, "", ["a"], None), rows)
    page = browser.new_page()
    page.goto((tmp_path / "review.html").as_uri())
    assert page.inner_text("#counts").split()[:4] == ["75,000", "accept", "25,000", "abstain"]
    page.keyboard.type("nnk")
    assert page.inner_text("#place") == "51\N{EN DASH}100 of 100,000"
    assert len(texts(page, ".path")) == 50
    assert texts(page, ".current .path") == [f"{np.argsort(scores)[99]}.jpg"]


def test_without_a_review_no_copy_of_an_image_is_kept(options, photos, tmp_path):
    rads.predict(photos, tmp_path / "out", review=False, **options)
    names = {path.name for path in (tmp_path / "out").glob("[!.]*")}
    assert names == {"decisions.csv", "votes.jsonl", "rads-run.json"}
