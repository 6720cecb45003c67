"""The review page, driven in headless Chromium against the real server."""

from contextlib import contextmanager

import cv2
import numpy as np
import polars as pl
import pytest
from PIL import Image
from playwright.sync_api import expect

import datakit as api
from datakit import curation, media
from datakit.browser.review.routes import PAGE, review_routes
from datakit.browser.review.session import Session
from datakit.browser.server import serving
from datakit.browser.settings import ReviewSettings

MARKUP = "<img src=x onerror=alert(1)>"
BY_HAND = "# Checked on Monday.\nnot same  train/a/2.png train/a/4.png   # mine\n"
PIXELS = """canvas => {
    const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return Array.from({length: 500}, (_, n) => data[4 * Math.floor(n * data.length / 2003)]);
}"""


@contextmanager
def reviewing(browser, path, **settings):
    """Open the page, and fail on any error in it and any request to another address."""
    routes, errors, requests = review_routes(Session(path, ReviewSettings(**settings))), [], []
    with serving(routes, PAGE) as address, browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        yield page
    assert errors == []
    assert all(url.startswith((address, "data:", "blob:")) for url in requests)


def press(page, key):
    """Press a key once the page is ready for one, as a person waits to see the pair."""
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    page.keyboard.press(key)
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def texture(seed, size=64):
    blobs = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
    return cv2.resize(blobs, (size, size), interpolation=cv2.INTER_CUBIC)


@pytest.fixture
def audit(tmp_path, monkeypatch):
    """Of the test images, one is a mirrored copy under another label, and one a near miss."""
    monkeypatch.setattr("datakit.auditing.findings.finding.Subject.calibration", None)
    monkeypatch.setattr("datakit.auditing.findings.inflation._fit_baselines", lambda *_: None)
    images = {
        f"{'test' if n > 11 else 'train'}/{['a', MARKUP][n % 2]}/{n}.png": texture(n)
        for n in range(18)
    }
    images["test/a/copy.png"] = texture(1)[:, ::-1]
    images["test/a/near.png"] = cv2.addWeighted(texture(0), 0.73, texture(99), 0.27, 0)
    for name, pixels in images.items():
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "photos" / name)
    (tmp_path / "audit").mkdir()
    (tmp_path / "audit/decisions.txt").write_text(BY_HAND)
    return api.audit(tmp_path / "photos", out=tmp_path / "audit", scenes=False).folder


def test_a_review_of_an_audit_from_start_to_finish(browser, audit):
    def added():
        return (audit / "decisions.txt").read_text().removeprefix(BY_HAND).splitlines()

    with reviewing(browser, audit) as page:
        counts, (left, right) = page.locator("#counts"), page.locator("#stage figure").all()
        expect(counts).to_contain_text("1 of 8 test samples are leaked")
        expect(left).to_contain_text("test/a/copy.png")
        expect(right).to_contain_text(MARKUP)

        def gap():
            ours, theirs = (each.locator("canvas").evaluate(PIXELS) for each in (left, right))
            return np.abs(np.subtract(ours, theirs)).mean()

        press(page, "+")
        assert gap() > 20
        press(page, "b")
        for _ in range(4):
            page.wait_for_timeout(160)
            assert gap() < 5, "once aligned, the mirrored copy looks the same in both phases"
        with page.expect_response("**/api/difference") as answer:
            press(page, "d")
        assert answer.value.ok

        second_tab = page.context.new_page()
        second_tab.goto(page.url)
        expect(second_tab.locator("#stage")).to_contain_text("copy.png")
        press(page, "n")
        expect(counts).to_contain_text("0 of 8 test samples are leaked")
        assert added() == [f'not same  test/a/copy.png  "train/{MARKUP}/1.png"']
        press(second_tab, "s")
        expect(second_tab.locator("#problem")).to_contain_text("already decided")
        second_tab.close()
        page.reload()
        expect(page.locator("#empty")).to_contain_text("Nothing is left")
        press(page, "u")
        expect(counts).to_contain_text("1 of 8")
        assert (audit / "decisions.txt").read_text() == BY_HAND

        press(page, "3")
        press(page, "r")
        expect(page.locator("#new-label")).to_have_value(MARKUP)
        press(page, "Enter")
        # The dialog closes a moment after the key, and the hidden note still has its last text.
        expect(page.locator("#saved")).to_contain_text("label test/a/copy.png")
        expect(page.get_by_text("Nothing is left")).to_be_visible()

        press(page, "2")
        expect(left).to_contain_text("near.png")
        press(page, "ArrowRight")
        expect(page.locator("#empty")).to_contain_text("You skipped 1")
        press(page, "ArrowLeft")
        press(page, "s")
        expect(counts).to_contain_text("2 of 8")

        press(page, "4")
        expect(page.locator("#found")).to_contain_text("18 families")
        page.get_by_label("Part of a path").fill("NEAR")
        expect(page.locator("#found")).to_contain_text("1 family")
        for member in page.locator(".members button").all():
            member.press("Enter")
        expect(left).to_contain_text("near.png")
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        light = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.emulate_media(color_scheme="dark")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
        press(page, "x")
        expect(counts).to_contain_text("1 of 7")
        assert [line.split()[0] for line in added()] == ["label", "same", "set"]

        page.get_by_role("button", name="Audit again").click()
        expect(page.locator("#audited")).to_contain_text("changed")
        expect(counts).to_contain_text("1 of 7")
        assert page.locator("img:not([src^='data:'])[src]").count() == 0
    repaired = api.open_manifest(audit / "repaired.parquet").samples
    assert repaired.filter(path="test/a/copy.png")["label"].item() == MARKUP
    assert repaired.filter(path="test/a/near.png")["split"].item() is None


def test_takes_are_judged_and_marked_for_curate(browser, tmp_path):
    for seed, name in enumerate(["wave/1.mp4", "wave/2.mp4", "yes/3.mp4"]):
        frames = (np.roll(texture(seed), 3 * n, axis=1) for n in range(12))
        media.write_clip(tmp_path / "clips" / name, frames, fps=10)
    clips = api.read_dataset(tmp_path / "clips")
    clips = api.write_manifest(clips, tmp_path / "work/clips.parquet")

    with reviewing(browser, clips.file, name="ana") as page:
        expect(page.locator("#question")).to_contain_text("wave")
        expect(page.locator("#stage figure").last).to_contain_text("2.mp4")
        press(page, "k")
        for key, frame in (("[", 2), ("]", 7)):
            page.get_by_role("slider").fill(str(frame))
            press(page, ".")
            expect(page.locator("#frame-number")).to_have_text(f"frame {frame + 1}")
            press(page, key)
        expect(page.locator("#saved")).to_contain_text("intervals.csv")
        press(page, "s")
        expect(page.locator("#stage figure").first).to_contain_text("2.mp4")
        press(page, "n")
        expect(page.locator("#stage figure").last).to_contain_text("no other clip")
        press(page, "n")
        expect(page.locator("#empty")).to_contain_text("Nothing is left")

    tables = {name: tmp_path / f"work/{name}.csv" for name in ("votes", "intervals")}
    settings = curation.CurateSettings(
        min_side=0, min_frames=0, min_fps=0, fps=0, min_votes=1, max_votes=1, min_annotators=1
    )
    curated = curation.curate(
        clips, tmp_path / "curated.parquet", settings, tables=curation.CrowdTables(**tables)
    )
    kept = curated.manifest.samples.filter(pl.col("excluded_reason").is_null())
    assert kept.select("path", "span_start", "span_end").rows() == [("wave/1.mp4", 3, 9)]
