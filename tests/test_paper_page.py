"""docs/paper.md shows the code that is tested, and names code that exists."""

import inspect
import re

from tests.models.test_encoder import reference_encoder
from tests.support import ROOT

PAGE = ROOT / "docs/paper.md"


def test_the_listing_is_the_encoder_that_ours_is_checked_against():
    listings = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE)
    assert listings == [inspect.getsource(reference_encoder)]


def test_each_name_in_a_table_is_defined_in_a_file_of_its_row():
    rows = re.findall(r"^\|[^|]+\| ((?:`\w+`,? )+)\|(.+)\|$", PAGE.read_text(), re.MULTILINE)
    assert len(rows) > 10
    for names, links in rows:
        paths = re.findall(r"\]\((.+?)\)", links)
        source = "\n".join((PAGE.parent / path).read_text() for path in paths)
        for name in re.findall(r"\w+", names):
            assert re.search(rf"^(class |def )?{name}\b", source, re.MULTILINE), (name, paths)
