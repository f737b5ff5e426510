"""The reference of the headers, as pages for Breathe. It reads the XML that Doxygen wrote."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

INCLUDE = Path(__file__).resolve().parents[2] / "include" / "outlive"

Place = tuple[str, int]  # A header, as in "outlive/nn/gpt.hpp", and a line.


def page_of(header: Path) -> str:
    return str(header.relative_to(INCLUDE)).replace("/", "-").replace(".", "-")


def place_of(node: Element) -> Place:
    (location,) = node.findall("location")
    return location.attrib["file"], int(location.attrib["line"])


def text_of(node: Element) -> str:
    return "".join(node.itertext())


def compounds(xml: Path) -> dict[str, Element]:
    found = (node for file in xml.glob("*.xml") for node in ElementTree.parse(file).iter())
    return {node.attrib["id"]: node for node in found if node.tag == "compounddef"}


def simplify(xml: Path) -> None:
    """Rewrites what Sphinx cannot parse, which readers are better off without."""
    for file in xml.glob("*outlive*.xml"):
        # Doxygen puts a space before each separator of digits, as in 1'000.
        text = re.sub(r"(?<=\d) &apos;(?=\d)", "", file.read_text(encoding="utf-8"))
        root = ElementTree.fromstring(text)
        for member in root.iter("memberdef"):
            for initializer in member.findall("initializer"):
                if "\n" in text_of(initializer):  # It is the variable's implementation.
                    member.remove(initializer)
            for result in member.findall("type"):
                if future := re.match(r"detail::FutureFrom<(.*?),", text_of(result)):
                    result.clear()
                    result.text = f"Future<{future[1]}>"
        ElementTree.ElementTree(root).write(file, encoding="utf-8")


def entries(nodes: dict[str, Element]) -> Iterator[tuple[Place, str]]:
    """Gives a directive for each name in a namespace."""
    for space in nodes.values():
        if space.get("kind") != "namespace":
            continue
        for inner in space.findall("innerclass") + space.findall("innerconcept"):
            node = nodes[inner.attrib["refid"]]
            members = "   :members:\n   :undoc-members:\n" if inner.tag == "innerclass" else ""
            yield place_of(node), f".. doxygen{node.get('kind')}:: {inner.text}\n{members}"
        for member in space.iter("memberdef"):
            name = f"{space.findtext('compoundname')}::{member.findtext('name')}"
            if member.get("kind") == "function":  # Its parameters tell overloads apart.
                name += member.findtext("argsstring", "")
            yield place_of(member), f".. doxygen{member.get('kind')}:: {name}\n"


def pages(nodes: dict[str, Element]) -> dict[str, str]:
    """Returns the text of a page for each public header, by the page's name."""
    in_order = sorted(entries(nodes))
    texts = {}
    for header in sorted([*INCLUDE.rglob("*.hpp"), *INCLUDE.rglob("*.cuh")], key=page_of):
        if header.parent.name != "detail":
            title = str(header.relative_to(INCLUDE))
            texts_here = [text for (file, _), text in in_order if file == f"outlive/{title}"]
            spaces = set(re.findall(r":: (outlive(?:::\w+)*)::\w", "".join(texts_here)))
            parts = [
                f"{title}\n{'=' * len(title)}\n",
                f".. doxygenfile:: {header.name}",
                "   :sections: briefdescription detaileddescription\n",
                *(f"Its names are in the namespace `{space}`.\n" for space in sorted(spaces)),
                *texts_here,
            ]
            texts[page_of(header)] = "\n".join(parts)
    return texts


def undocumented(nodes: dict[str, Element]) -> Iterator[str]:
    """Gives the place of each public function and class that has no comment."""
    for compound in nodes.values():
        for node in compound, *compound.iter("memberdef"):
            is_named = node.get("kind") in ("class", "struct", "function")
            comment = node.findall("briefdescription/*") + node.findall("detaileddescription/*")
            if is_named and node.get("prot") == "public" and not comment:
                yield "{}:{}".format(*place_of(node))
