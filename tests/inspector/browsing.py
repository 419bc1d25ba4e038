"""Shorthand for what an operator does on a page."""

from playwright.sync_api import expect

MARKUP = "<img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script>"
expect.set_options(timeout=20_000)


def click(within, name, role="button"):
    within.get_by_role(role, name=name).first.click()


def follow(within, name):
    click(within, name, "link")


def search(page, words):
    page.get_by_role("searchbox").last.fill(words)
    page.get_by_role("searchbox").last.press("Enter")


def named(space, words):
    return next(r for r in space.records(status=None) if words in r.text)
