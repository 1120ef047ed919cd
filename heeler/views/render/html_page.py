"""A paper as one HTML file, which runs nothing and fetches nothing."""

from collections.abc import Iterable, Mapping
from html import escape

from heeler.views.render.document import Block, Facts, Heading, Lines, ReportDocument, TableBlock

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_STYLE = """
:root { color-scheme: light dark; --dim: #6b7280; --rule: #8883; --wash: #8881 }
@media (prefers-color-scheme: dark) { :root { --dim: #9ca3af } }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2.5rem auto; padding: 0 1.25rem }
h1 { font-size: 1.6rem; line-height: 1.25 }
h2 { font-size: 1.1rem; margin: 2.25rem 0 .6rem; break-after: avoid }
h1, p, dd, td { overflow-wrap: break-word }
dl { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: .3rem 1.5rem }
dt, th, .note { color: var(--dim) }
dd { margin: 0 }
.note { font-size: .87rem }
.wide { overflow-x: auto; margin: .8rem 0 }
table { border-collapse: collapse; width: 100%; font-size: .92rem; font-variant-numeric: tabular-nums }
th, td { padding: .35rem .9rem .35rem 0; border-bottom: 1px solid var(--rule); text-align: left }
th { font-weight: 500 }
td { vertical-align: top }
.short { white-space: nowrap }
.number { text-align: right }
pre { background: var(--wash); padding: .6rem .8rem; font-size: .8rem }
pre { white-space: pre-wrap; overflow-wrap: anywhere }
"""
_SHORT = 20  # characters, such as a time or an id, that read badly on two lines


def webpage(paper: ReportDocument, figures: Mapping[str, str] | None = None) -> str:
    """The document as one HTML page.

    `figures` are Heeler's own markup, each by the heading that it goes under.
    """
    title, under = escape(paper.title), figures or {}
    blocks = (_block(b) + (under.get(b.text, "") if isinstance(b, Heading) else "") for b in paper.blocks)
    body = "\n".join(blocks)
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>\n{body}\n</html>\n"
    )


def _block(block: Block) -> str:
    match block:
        case Heading():
            return _element("h2", block.text)
        case Facts():
            pairs = (_element("dt", name) + _element("dd", value) for name, value in block.rows)
            return f"<dl>{''.join(pairs)}</dl>"
        case TableBlock():
            rows = [_row("th", block.columns, block), *(_row("td", row, block) for row in block.rows)]
            return '<div class="wide"><table>\n' + "\n".join(rows) + "\n</table></div>"
        case Lines():
            return _element("pre", "\n".join(block.lines))
        case _:
            return _element("p", block.text, note=block.type == "note")


def _row(tag: str, cells: Iterable[str], table: TableBlock) -> str:
    pairs = zip(cells, table.numeric, strict=True)
    return (
        f"<tr>{''.join(_element(tag, cell, number=n, short=len(cell) <= _SHORT) for cell, n in pairs)}</tr>"
    )


def _element(tag: str, text: str, **classes: bool) -> str:
    names = " ".join(name for name, wanted in classes.items() if wanted)
    opening = f'{tag} class="{names}"' if names else tag
    return f"<{opening}>{escape(text)}</{tag}>"
