import pytest

from browser.chromium import Page, chromium


@pytest.fixture(scope="package")
def driver(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as running:
        yield running


@pytest.fixture
def page(driver, launch):
    """Fails the test on an error in the browser's console. It closes before the servers stop."""
    page = Page(driver)
    yield page
    assert page.leave() == []
