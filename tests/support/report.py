"""A written report, parsed."""

from html.parser import HTMLParser

from dbcluster.db.connect import open_engine
from dbcluster.report import write_report

_VOID = {"meta", "input"}


class Element:
    def __init__(self, tag, attributes=()):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    def walk(self):
        for child in self.children:
            yield child
            if isinstance(child, Element):
                yield from child.walk()

    def all(self, tag=None):
        elements = (each for each in self.walk() if isinstance(each, Element))
        return [each for each in elements if tag in (None, each.tag)]

    def of_class(self, name):
        return [each for each in self.all() if name in each.attributes.get("class", "").split()]

    @property
    def wide(self):
        """The desktop layout of a picture or a heat map."""
        return self.of_class("wide")[0]

    @property
    def text(self):
        return " ".join(" ".join(each for each in self.walk() if isinstance(each, str)).split())

    @property
    def facts(self):
        """A description list's terms and values."""
        return {a.text: b.text for a, b in zip(self.all("dt"), self.all("dd"), strict=True)}

    @property
    def labels(self):
        """The texts of a picture."""
        return [each.text for each in self.wide.all("text")]

    @property
    def grid(self):
        """The cells of a heat map, by the name of their line."""
        lines = {}
        for body in self.wide.all("tbody"):
            for row in body.all("tr"):
                name, *cells = (each.text for each in row.all() if each.tag in ("th", "td"))
                lines.setdefault(name, []).extend(cells)
        return lines

    @property
    def lines(self):
        """The cells of a table."""
        rows = ([cell.text for cell in row.all("td")] for row in self.all("tr"))
        return [row for row in rows if row]


class Page(HTMLParser):
    """`page["verdict"]` is a section. Every element must be closed in order."""

    def __init__(self, source):
        super().__init__()
        self.source, self.root = source, Element("")
        self._open = [self.root]
        self.feed(source.replace("<wbr>", ""))
        assert self._open == [self.root]
        parts = self.root.all("header") + self.root.all("section")
        self.sections = {each.attributes["id"]: each for each in parts}
        self.pictures = {name for name, each in self.sections.items() if each.all("svg")}

    @property
    def cards(self):
        return self["clusters"].all("article")

    def __getitem__(self, name):
        return self.sections[name]

    def handle_starttag(self, tag, attrs):
        element = Element(tag, attrs)
        self._open[-1].children.append(element)
        if tag not in _VOID:
            self._open.append(element)

    def handle_endtag(self, tag):
        assert self._open.pop().tag == tag

    def handle_data(self, data):
        self._open[-1].children.append(data)


def write_as(session, run_id, path):
    engine = open_engine(session.url)
    try:
        write_report(engine, run_id, path)
    finally:
        engine.dispose()


def report_of(result, folder, session=None):
    """The run's page, which must need nothing but itself."""
    write_as(session or result.session, result.id, folder / "report.html")
    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    elements = page.root.all()
    assert not {each.tag for each in elements} & {"script", "link", "img", "iframe", "a"}
    ids = [each.attributes["id"] for each in elements if "id" in each.attributes]
    assert len(ids) == len(set(ids))
    for element in elements:
        for name, value in element.attributes.items():
            if name.endswith(("href", "src", "clip-path")) and not value.startswith("data:"):
                assert value.removeprefix("url(").strip("#)") in ids
    return page
