"""A paper as GitHub-flavoured Markdown."""

import re

from heeler.views.render.document import Block, Facts, Heading, Lines, ReportDocument, TableBlock

# What begins markup anywhere; an underscore that is not inside a word; a bare link; a list or a rule.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]", re.I)
_NUMBERED = re.compile(r"^(\d+)([.)](?: |$))")


def markdown(paper: ReportDocument) -> str:
    return "\n\n".join([f"# {_inert(paper.title)}", *map(_block, paper.blocks)]) + "\n"


def _block(block: Block) -> str:
    match block:
        case Heading():
            return f"## {_inert(block.text)}"
        case Facts():
            return "\n".join(f"- **{_inert(name)}:** {_inert(value)}" for name, value in block.rows)
        case TableBlock():
            head, *rows = ([_inert(cell) for cell in row] for row in (block.columns, *block.rows))
            rule = ["--:" if numeric else "---" for numeric in block.numeric]
            return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))
        case Lines():
            text = "\n".join(block.lines)
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            return f"{fence}text\n{text}\n{fence}"
        case _:
            return _inert(block.text)


def _inert(text: str) -> str:
    escaped = _MARKUP.sub(lambda found: f"\\{found[0]}", text)
    return _NUMBERED.sub(r"\1\\\2", escaped)
