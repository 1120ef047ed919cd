"""A paper, at a terminal."""

from rich import box
from rich.table import Table as Grid

from heeler.cli.render import terminal
from heeler.views.render.document import Heading, ReportDocument, TableBlock, Text

_WIDTH = 120


def print_document(paper: ReportDocument) -> None:
    """Its headings, texts and tables."""
    console = terminal.console(_WIDTH)
    console.print(paper.title, style="bold")
    for block in paper.blocks:
        match block:
            case Heading():
                console.print(f"\n{block.text}", style="bold")
            case Text():
                small = block.type == "note"
                console.print(("\n" if small else "") + block.text, style="dim" if small else "")
            case TableBlock():
                grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
                for name, numeric in zip(block.columns, block.numeric, strict=True):
                    grid.add_column(name, justify="right" if numeric else "left", overflow="fold")
                for row in block.rows:
                    grid.add_row(*row)
                console.print(grid)
