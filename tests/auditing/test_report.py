"""The report, in headless Chromium."""

import pytest
from playwright.sync_api import expect

import datakit as api

MARKUP = "<img src=x onerror=alert(1)> [bold]{{7*7}}"


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        yield page


def test_it_shows_its_pictures_and_requests_nothing(page, demo_audit):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    address = (demo_audit[0] / "report.html").as_uri()
    page.goto(address)
    assert page.inner_text("h1") == "Leaks"
    assert page.locator("#pairs li").first.locator("img").count() == 3
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert errors == []


def test_it_works_by_keyboard(page, demo_audit):
    address = (demo_audit[0] / "report.html").as_uri()
    page.goto(address)
    # A key returns before the browser has acted on it, so each step waits for its effect.
    page.keyboard.press("Tab")
    first = page.locator("#findings a").first
    expect(first).to_be_focused()
    page.keyboard.press("Enter")
    expect(page).to_have_url(address + first.get_attribute("href"))
    page.press("nav a[href='#pairs']", "Enter")
    expect(page).to_have_url(address + "#pairs")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#pairs details[open]")).to_have_count(1)


@pytest.mark.parametrize(("width", "height"), [(360, 640), (1280, 720)])
def test_the_opening_screen_fits_a_phone_and_a_desktop(page, demo_audit, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.goto((demo_audit[0] / "report.html").as_uri())
    assert 1 < page.locator("#findings li").count() <= 3
    assert "are leaked" in page.locator("#findings li").first.inner_text()
    assert "clean split" in page.locator("#next li").first.inner_text()
    assert page.locator("#next").evaluate("list => list.getBoundingClientRect().bottom") < height
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_every_link_has_a_section_and_doubtful_pairs_come_first(page, demo_audit):
    page.goto((demo_audit[0] / "report.html").as_uri())
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
    scores = [float(text.split()[1]) for text in page.locator("#pairs li p").all_text_contents()]
    assert scores == sorted(scores)
    assert scores[0] < 1


def test_empty_sections_are_left_out(page, draw_photos, tmp_path):
    names = {f"{'test' if n < 4 else 'train'}/{'ab'[n % 2]}/{n}.png": n for n in range(12)}
    page.set_content(api.audit(draw_photos(tmp_path, names)).html())
    assert page.locator("#findings, #pairs, #families, #conflicts, #files, #quality").count() == 0
    assert "Nothing says who" in page.inner_text("header")
    assert "Freeze" in page.inner_text("#next")


def test_names_stay_text_and_pictures_can_be_left_out(page, datakit, draw_photos, tmp_path):
    names = {
        f"{split}/{label}/{MARKUP}{n}.png": 10 * index + n + 4 * (split == "test")
        for split in ("train", "test")
        for index, label in enumerate([MARKUP, "=1+1"])
        for n in range(5)
    }
    folder = draw_photos(tmp_path / "photos", names)
    datakit("audit", folder, "--out", tmp_path / "out", "--no-thumbnails")
    page.goto((tmp_path / "out/report.html").as_uri())
    assert page.locator("img").count() == 0
    assert MARKUP in page.inner_text("#pairs")
    assert MARKUP in page.inner_text("#balance")
    assert ",'=1+1," in (tmp_path / "out/split.csv").read_text()


def test_a_notebook_shows_the_report(page, draw_photos, tmp_path):
    folder = draw_photos(tmp_path, {f"{'ab'[n % 2]}/{n}.png": n for n in range(12)})
    page.set_content(api.audit(folder)._repr_html_())
    expect(page.frame_locator("iframe").locator("h1")).to_have_text("No published split")
