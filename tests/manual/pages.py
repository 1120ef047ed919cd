"""The manual's pages, and the code that is in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]


def fenced(page, section=""):
    """Each block's language and text. `section` is a second-level heading."""
    text = (ROOT / page).read_text()
    text = text.partition(f"\n## {section}\n")[2].partition("\n## ")[0] if section else text
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def blocks(page, language, section=""):
    return [text for its, text in fenced(page, section) if its == language]


def sections(page):
    return re.findall(r"^## (.*)", (ROOT / page).read_text(), re.MULTILINE)


def commands(block):
    """With no comments. A line that is indented, or ends a loop, belongs to the one before."""
    text = re.sub(r"(?m)(^| +)# .*$", "", block)
    return [one.strip() for one in re.split(r"\n(?! |done\b)", text) if one.strip()]
