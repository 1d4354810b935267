from contextlib import ExitStack

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.services import program
from tests.web.desk import OPERATOR_TOKEN, Desk, served, token_of
from toolsluice.web import inbox_app


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def store(tmp_path_factory):
    """SQLite. A module that overrides this with `store_url` runs on PostgreSQL too."""
    return f"sqlite:///{tmp_path_factory.mktemp('store') / 'store.db'}"


@pytest.fixture
def desk(tmp_path, store):
    desk = Desk(tmp_path, store)
    with desk.gate:
        yield desk


@pytest.fixture
def url(desk):
    with served(inbox_app(desk.gate, operator_token=OPERATOR_TOKEN)) as url:
        yield url


@pytest.fixture
def client(url, stack):
    """Makes a client with a user's bearer token, or with none."""

    def make(name="the-operator"):
        headers = {"Authorization": f"Bearer {token_of(name)}"} if name else {}
        return stack.enter_context(httpx2.Client(base_url=url, headers=headers, timeout=60))

    return make


# Not for the whole session: while Playwright is open, this thread has a running event loop.
@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def new_page(browser):
    """Makes a page with a profile of its own. A script error, a dialog or a CSP report fails the test."""
    contexts, faults = [], []

    def make(**options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        return page

    yield make
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def visit(url, new_page):
    """Makes a page on which someone has followed their login link."""

    def make(name="the-operator", **options):
        page = new_page(**options)
        page.goto(f"{url}/login#token={token_of(name)}")
        page.wait_for_url(f"{url}/")
        page.wait_for_selector("body[data-ready]")
        return page

    return make
