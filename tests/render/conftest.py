import shutil

import pytest

_OFFLINE = "--disable-background-networking --disable-component-update --disable-sync"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--no-first-run", *_OFFLINE.split()]
        yield playwright.chromium.launch(executable_path=program, args=flags)
