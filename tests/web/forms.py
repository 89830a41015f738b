"""An action's form, used as a browser would."""

from tests.web.server import Page


class Preview(Page):
    def __init__(self, browser, response):
        super().__init__(response.text)
        self._browser, self.status, self.path = browser, response.status_code, response.url.path
        places = [place for place, (_, each) in enumerate(self.tags) if each.get("id") == "confirmation"]
        inputs = [each for place in places for tag, each in self.tags[place:] if tag == "input"]
        self.form = {each["name"]: each.get("value", "") for each in inputs if each.get("type") != "checkbox"}

    def confirm(self, browser=None, **fields):
        """The page that follows, which may be another preview."""
        assert self.form, self.text
        browser = browser or self._browser
        return Preview(browser, browser.post(self.path, data=self.form | fields, follow_redirects=True))


def preview(browser, action, /, **fields):
    return Preview(browser, browser.get(f"/do/{action}", params=fields))
