import pytest
from support.browsers import WEBGL, launch_chromium
from support.page import open_page, serve_tiny_model

from sketch2symm.runtime.server.settings import MEGABYTE, ServerSettings


@pytest.fixture(scope="module")
def tab():
    with launch_chromium(WEBGL) as browser:
        yield browser.new_page(reduced_motion="reduce", has_touch=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serve_tiny_model(tmp_path_factory.mktemp("page"), ServerSettings(max_body=MEGABYTE)) as site:
        yield site


@pytest.fixture
def page(tab, site):
    """Yield the freshly loaded page. It must raise no error, and send requests only to its own server."""
    errors = []
    listeners = {
        "pageerror": lambda error: errors.append(error),
        "console": lambda message: "Content Security Policy" in message.text and errors.append(message.text),
        "request": lambda request: (
            request.url.startswith(("http://127.0.0.1:", "blob:", "data:")) or errors.append(request)
        ),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    open_page(tab, site.url)
    yield tab
    site.gated.gate.set()
    while site.gated.entered.acquire(blocking=False):
        pass
    tab.unroute_all(behavior="ignoreErrors")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not errors


@pytest.fixture
def cdp_session(page):
    session = page.context.new_cdp_session(page)
    yield session
    session.detach()


@pytest.fixture
def clock_page(tab, site):
    """Yield the page in a context of its own, whose timers a test can advance through `clock`."""
    with tab.context.browser.new_page(reduced_motion="reduce") as page:
        page.clock.install()
        open_page(page, site.url)
        yield page
        assert not page.evaluate("faults")
