"""report.html in a real browser."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.support.select import Select

MARKUP = "<img src=x onerror=document.title='broken'></pre></script>"
OFFLINE = ("--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND")
FAILING_TEST = f"""
    import pytest

    @pytest.mark.parametrize("x", [{MARKUP!r}])
    def test_bad(x):
        print("said", x)
        assert not x
"""
COUNT_LOADED_FILES = "return document.images.length + performance.getEntriesByType('resource').length"


@pytest.fixture
def browser(tmp_path):
    program = shutil.which("chromium")
    driver = shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in ("--headless", "--window-size=1200,900", f"--user-data-dir={tmp_path}/profile", *OFFLINE):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def test_the_timeline_the_filters_and_a_failures_log(space, browser):
    space.host()
    space.write("two/test_a.py", FAILING_TEST)
    space.write("one/test_<b>.py", "def test_good(): pass")
    space.lane("two", paths=["two"])
    space.lane("one", cards=1, paths=["one"])
    space.run().expect(1)
    browser.get((space.root / "out/report.html").as_uri())

    def visible(selector):
        return [element for element in browser.find_elements("css selector", selector) if element.is_displayed()]

    assert browser.title == "cardlane: FAILED (ascend)"
    assert browser.execute_script(COUNT_LOADED_FILES) == 0
    assert len(visible(".track:not(.axis)")) == 4
    upper, lower = (bar.rect for bar in visible(".bar.failed"))
    assert (upper["x"], upper["width"]) == (lower["x"], lower["width"])
    assert upper["width"] > 100
    assert 0 < int(visible("#utilisation")[0].text.split()[1].rstrip("%")) <= 75
    assert any(f"said {MARKUP}" in block.text for block in visible("pre"))

    (passed,) = visible(".bar.passed")
    passed.click()
    assert visible(".case .name")[-1].text == "one/test_<b>.py::test_good"
    Select(visible("#outcome")[0]).select_by_visible_text("passed")
    assert [name.text for name in visible("summary .name")] == ["one/test_<b>.py"]
    assert len(visible(".bar.dimmed")) == 2
    Select(visible("#outcome")[0]).select_by_index(0)
    visible("#words")[0].send_keys("TEST_BAD")
    assert [name.text for name in visible("summary .name")] == ["two/test_a.py"]
    Select(visible("#lane")[0]).select_by_visible_text("one")
    assert visible("#shown")[0].text == "0 of 2"
