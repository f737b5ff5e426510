"""The manual stays short, and every link and mention of a page leads somewhere."""

import re
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
MOST_WORDS = 35_000
GENERATED = "<!-- The rest is written by"


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them of headings."""
    titles = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """Each link within the project, as a file and an anchor."""
    text = re.sub(r"`[^`]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", text):
        yield (page.parent / path).resolve() if path else page, anchor


class Pages(unittest.TestCase):
    def test_the_manual_is_short(self):
        texts = [page.read_text(encoding="utf-8").split(GENERATED)[0] for page in MANUAL]
        self.assertLess(sum(len(text.split()) for text in texts), MOST_WORDS)

    def test_each_link_leads_somewhere(self):
        broken = [
            f"{page.relative_to(ROOT)}: {target}#{anchor}"
            for page in [*ROOT.glob("*.md"), *MANUAL]
            for target, anchor in links(page)
            if not target.is_file() or (anchor and anchor not in anchors(target))
        ]
        self.assertEqual(broken, [])

    def test_the_readme_lists_each_page(self):
        self.assertEqual(set(MANUAL) - {target for target, _ in links(ROOT / "README.md")}, set())

    def test_no_two_pages_share_a_name(self):
        """Blocks.cmake knows a page by its name alone."""
        self.assertEqual(len({page.name for page in MANUAL}), len(MANUAL))

    def test_the_code_names_only_pages_that_exist(self):
        folders = ["bench", "cmake", "examples", "include", "python", "scripts", "src", "tests"]
        command = ["grep", "-rIohE", r"\bdocs/[a-z/-]+\.(md|svg)", *folders]
        named = subprocess.check_output(command, cwd=ROOT, text=True).split()
        self.assertEqual({name for name in named if not (ROOT / name).is_file()}, set())


if __name__ == "__main__":
    unittest.main()
