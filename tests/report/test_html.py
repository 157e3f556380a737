"""The HTML report in headless Chromium. With FLEETCUDA_SCREENSHOTS=DIR, the pages are saved there as pictures."""

import os
import shutil
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from fleetcuda.history.store import History
from fleetcuda.report.content import Report
from fleetcuda.report.html import html_page
from fleetcuda.text import printable
from tests.support.nights import (
    HOSTILE,
    INVENTORY,
    START,
    Site,
    changed,
    large_fleet,
    record_night,
    result_for,
    seen,
    upgraded_nvvm,
    with_kernel,
)

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
ROWS = "#targets tbody tr:visible"


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        obstacle = "needs chromium on PATH; `make lab-tools`, as root, installs it"
        (pytest.fail if os.environ.get("FLEETCUDA_REQUIRE_RACK") == "1" else pytest.skip)(obstacle)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a file, and afterwards insists that it asked for nothing else and raised no error."""
    troubles, pages = [], []

    def open_page(file, **options):
        pages.append(page := browser.new_page(**{"viewport": {"width": 1280, "height": 900}, **options}))
        page.on("request", lambda request: request.url == file.as_uri() or troubles.append(request.url))
        for event in ("pageerror", "console", "dialog"):
            page.on(event, troubles.append)
        page.goto(file.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert troubles == []


@pytest.fixture
def site(tmp_path, monkeypatch, capsys):
    site = Site(tmp_path, monkeypatch, capsys)
    site.fleet |= {"gpu04": seen("gpu04"), "gpu03": changed(seen("gpu01"), driver="580.65.06")}
    for _ in range(3):
        site.night()
    site.fleet |= {"pve1/203": upgraded_nvvm(), "gpu02": "connection refused"}
    return site


def last_night(site):
    site.night()
    return site.database.with_name("report.html")


def photograph(page, name, whole=True):
    if folder := os.environ.get("FLEETCUDA_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=whole)


def names(page):
    return page.locator(f"{ROWS} td:first-child").all_inner_texts()


def test_the_first_screen_tells_what_broke_and_how_to_fix_it(site, visit):
    page = visit(last_night(site))
    assert page.inner_text("h1") == "Builds now fail on pve1/203."
    assert "python /srv/venv: nvidia-nvvm 13.0.88 → 13.2.78" in " ".join(page.inner_text("#changes").split())
    ours, by_hand = page.locator("#new pre").all_inner_texts()
    assert ours.startswith("fleetcuda fix ") and by_hand.startswith("/srv/venv/bin/python -m pip install")
    assert page.locator("#new pre").first.bounding_box()["y"] < 900
    assert "unseen since 2026-03-03 03:00" in page.inner_text("main")


def test_colour_means_good_or_bad_and_a_version_is_neither(site, visit):
    site.fleet["gpu04"] = seen("gpu01")
    page = visit(last_night(site))

    def colour(selector):
        return page.locator(selector).first.evaluate("element => getComputedStyle(element).color")

    bad, good = colour(".tile.is-error b"), colour(".tile.is-ok b")
    assert (colour("#new .pill"), colour("h2:text-is('Resolved')")) == (bad, good)
    assert {colour("#changes del"), colour("#changes ins")}.isdisjoint({bad, good})


def test_map_spread_and_trend(site, visit):
    page = visit(last_night(site))
    colours = page.eval_on_selector_all(".rack .cell", "all => all.map(cell => getComputedStyle(cell).backgroundColor)")
    ok, unreachable, also_ok, error = colours[:4]
    assert (ok == also_ok, len({ok, unreachable, error})) == (True, 3)
    assert page.locator(".rack .container").all_inner_texts() == ["pve1/203", "pve1/204"]
    assert page.locator(".rack .moved").all_inner_texts() == ["pve1/203"]
    assert page.locator("#versions .card").first.inner_text().split() == ["Driver", "590.48.01", "4", "580.65.06", "1"]
    nights = page.eval_on_selector_all(".statuses > div", "all => all.map(bar => bar.title)")
    assert (len(nights), nights[-5]) == (30, "2026-02-28: no run")
    assert nights[-1] == "2026-03-04: 2 error, 1 unreachable, 3 ok, 1 stopped"


def test_the_table_filters_and_sorts(site, visit):
    page = visit(last_night(site))
    assert names(page)[:3] == ["gpu04", "pve1/203", "gpu02"]
    page.fill("#filter", "inference 580.65")
    assert names(page) == ["gpu03"]
    page.fill("#filter", "")
    page.click(".tile.is-changed")
    assert names(page) == ["pve1/203"]
    page.select_option("#status", "ok")
    for expected in (["gpu01", "gpu03", "pve1"], ["pve1", "gpu03", "gpu01"]):
        page.click("th:has-text('Target')")
        assert names(page) == expected


def test_a_target_opens_in_detail(site, visit):
    page = visit(last_night(site))
    page.click(".rack [data-target='gpu04']")
    details = page.inner_text("dialog")
    assert "apt-get install libcurand-dev-13-0" in details
    assert "toolkit /usr/local/cuda-12.8" in details
    assert "compiler-parts-mismatch" not in details
    photograph(page, "details", whole=False)
    page.keyboard.press("Escape")
    page.click("tr[data-target='gpu02']")
    assert "connection refused" in page.inner_text("dialog")


def test_light_and_dark(site, visit):
    file, backgrounds = last_night(site), {}
    background = "getComputedStyle(document.body).backgroundColor"
    for scheme in ("light", "dark"):
        page = visit(file, color_scheme=scheme)
        backgrounds[scheme] = page.evaluate(background)
        photograph(page, scheme)
    page.click("#theme")
    assert page.evaluate(background) == backgrounds["light"] != backgrounds["dark"]


def test_it_fits_a_phone_and_reads_without_scripts(site, visit):
    page = visit(last_night(site), viewport={"width": 390, "height": 800}, java_script_enabled=False)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert len(names(page)) == 7
    photograph(page, "phone")


def test_text_from_targets_stays_text(site, visit):
    site.inventory.write_text(INVENTORY.replace('"r1"', "'\"><img src=x>'"))
    site.fleet |= {"gpu01": changed(with_kernel(seen("gpu01"), HOSTILE), driver=HOSTILE), "gpu02": HOSTILE}
    page = visit(last_night(site))
    page.click("tr[data-target='gpu01']")
    assert page.locator("img").count() == 0
    for place in ("#changes", "#versions", "#targets", "dialog"):
        assert printable(HOSTILE) in page.text_content(place)


def test_a_survey_has_a_page_too_and_starts_no_history(site, visit):
    file, state = site.folder / "survey.html", site.folder / "unused"
    assert site.run("survey", "--html", file, "--state-dir", state).code == 1
    page = visit(file)
    assert page.inner_text("h1") == "Builds fail on gpu04,pve1/203."
    assert "No night is recorded yet" in page.inner_text("#trend")
    assert not state.exists()
    assert "2026-03-03: 1 error" in site.run("survey", "--format", "html").out


def test_two_thousand_targets(tmp_path, visit):
    inventory, results = large_fleet(tmp_path, 2000)
    with History.open(tmp_path, create=True) as history:
        record_night(history, inventory, results, START)
        results[1999] = result_for(results[1999].target, seen("gpu06"))
        results[400:440] = [result_for(each.target, "no route to host") for each in results[400:440]]
        results[80:120] = [replace(each, facts=changed(each.facts, driver="595.71.05")) for each in results[80:120]]
        drift = record_night(history, inventory, results, START + timedelta(days=1))
        report = Report(inventory, drift.time, results, drift=drift, nights=history.nights())
    (file := tmp_path / "large.html").write_text(html_page(report))
    assert file.stat().st_size < 3_000_000

    page = visit(file)
    photograph(page, "large")
    assert page.locator(".rack .cell").count() == 2000
    assert page.locator(ROWS).count() == 50
    page.fill("#filter", "gpu1999")
    page.click(ROWS)
    assert "torch-toolkit-mismatch" in page.inner_text("dialog")
    page.keyboard.press("Escape")
    page.fill("#filter", "")
    page.click("#all")
    assert page.locator(ROWS).count() == 2000
