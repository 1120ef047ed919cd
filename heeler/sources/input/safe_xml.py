"""XML, within limits. A document may not declare anything, so no entity can expand and nothing is fetched."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from heeler.errors import BadInput
from heeler.settings.limits import Limits

_CUT_SHORT = {expat.errors.XML_ERROR_NO_ELEMENTS, expat.errors.XML_ERROR_UNCLOSED_TOKEN}


class _Builder(TreeBuilder):
    def __init__(self, limits: Limits) -> None:
        super().__init__()
        self.root: Element | None = None
        self._limits, self._depth, self._count = limits, 0, 0

    def enter(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        self._count += 1
        if self._depth > self._limits.nesting:
            raise BadInput(f"its XML is nested more than {self._limits.nesting} deep (limits.nesting)")
        if self._count > self._limits.xml_elements:
            raise BadInput(f"its XML has over {self._limits.xml_elements:,} elements (limits.xml_elements)")
        element = self.start(tag, attributes)
        self.root = element if self.root is None else self.root

    def leave(self, tag: str) -> None:
        self._depth -= 1
        self.end(tag)


def parse_xml(text: str, limits: Limits) -> tuple[Element, str | None]:
    """As much of the tree as could be read, and why the rest could not."""
    builder, parser = _Builder(limits), expat.ParserCreate()
    parser.StartDoctypeDeclHandler = _refuse_declarations
    parser.StartElementHandler, parser.EndElementHandler = builder.enter, builder.leave
    parser.CharacterDataHandler, parser.buffer_text = builder.data, True
    body, problem = text.lstrip(), None
    try:
        parser.Parse(body, True)
    except expat.ExpatError as error:
        reason = expat.ErrorString(error.code)
        line = error.lineno + text.count("\n", 0, len(text) - len(body))
        problem = (
            f"its XML {'is cut short' if reason in _CUT_SHORT else f'is malformed ({reason})'} at line {line}"
        )
    if builder.root is None:
        raise BadInput(problem)
    return builder.root, problem


def _refuse_declarations(name: str, system: str | None, public: str | None, has_subset: int) -> None:
    if has_subset:
        raise BadInput("its XML declares entities or attributes of its own, which is not allowed")
