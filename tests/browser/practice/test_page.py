"""The practice page in headless Chromium, against the real server and a fake camera."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from datakit import media
from datakit.browser.practice.progress import Progress
from datakit.browser.practice.routes import PAGE, practice_routes
from datakit.browser.practice.settings import PracticeSettings
from datakit.browser.server import serving


@pytest.fixture(scope="module")
def browser(chromium, sign, tmp_path_factory):
    """Its camera shows "two" for ever, where the guide starts."""
    grey = np.pad(sign("two").mean(axis=2).astype(np.uint8), 24, "edge")
    camera = tmp_path_factory.mktemp("camera") / "two.y4m"
    header = b"YUV4MPEG2 W160 H160 F10:1 Ip A1:1 C420jpeg\nFRAME\n"
    camera.write_bytes(header + grey.tobytes() + b"\x80" * (grey.size // 2))
    fake = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={camera}"]
    with chromium(*fake) as browser:
        yield browser


@pytest.fixture
def page(browser, recogniser, tmp_path):
    routes = practice_routes(recogniser, PracticeSettings(progress=tmp_path / "progress.json"))
    with serving(routes, PAGE) as address, browser.new_page() as page:
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        wait_for(page, "#prompt", "Sign ")
        yield page
        assert all(url.startswith((address, "blob:", "data:")) for url in requests)
        assert errors == []


def wait_for(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text)


def choose(page, letter):
    page.locator(f"#letters [value={letter}]").press("Enter")
    wait_for(page, "#prompt", letter)


def test_a_learner_practises_with_a_camera_and_a_video(page, sign, tmp_path):
    page.keyboard.press("c")
    wait_for(page, "#problem", re.compile("camera was refused.*video file"))

    choose(page, "open")
    expect(page.locator("#template img")).not_to_have_js_property("naturalWidth", 0)
    page.context.grant_permissions(["camera"])
    page.keyboard.press("c")
    wait_for(page, "#feedback", "That looked like two. Try open again.")
    expect(page.locator("#preview")).to_have_class("mirrored")

    page.keyboard.press("Escape")
    choose(page, "two")
    page.keyboard.press("c")
    wait_for(page, "#letters [value=two]", "1/1")
    wait_for(page, "#feedback", "Lower your hand")

    page.keyboard.press("3")
    (tmp_path / "notes.mp4").write_text("not a video")
    page.set_input_files("#file", tmp_path / "notes.mp4")
    wait_for(page, "#problem", "cannot play notes.mp4")
    media.write_clip(tmp_path / "left.webm", [sign("point")[:, ::-1].copy()] * 5, fps=5)
    page.check("#left-handed")
    page.set_input_files("#file", tmp_path / "left.webm")
    wait_for(page, "#spelt", "point")
    page.keyboard.press("Backspace")
    expect(page.locator("#spelt")).to_be_empty()

    page.reload()
    wait_for(page, "#letters [value=two]", "1/1")
    assert Progress.read(tmp_path / "progress.json").letters.keys() == {"two"}


def test_a_round_of_the_alphabet_ends_on_a_phone(page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 640})
    page.emulate_media(color_scheme="dark")
    wait_for(page, "#prompt", "open")
    page.keyboard.press("r")
    wait_for(page, "#feedback", "Right: open")
    page.keyboard.press("Escape")
    for letter in ("point", "three", "two"):
        wait_for(page, "#prompt", letter)
        page.keyboard.press("s")
    wait_for(page, "#feedback", re.compile("Round finished.*point, three, two"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator("#verdict").bounding_box()["y"] < 560
    # What the recorded signer got right is not the learner's.
    assert "open" not in Progress.read(tmp_path / "progress.json").letters
