"""JUnit XML: pytest's, Maven's, and any other command's."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, fromstring

from autodev.verify.reports.report import Row, Status

_PYTEST_DOCUMENT = re.compile(rb'(?<=>)(?=<\?xml version="1.0" encoding="utf-8"\?>)')


def read_junit(content: bytes) -> Iterator[Row]:
    """Several runs of pytest may have written one document after another."""
    try:
        documents = [fromstring(document.lstrip()) for document in _PYTEST_DOCUMENT.split(content)]
    except (ParseError, LookupError) as error:
        raise ValueError(str(error)) from None
    for document in documents:
        for case in document.iter("testcase"):
            name, status, message = _row(case)
            # Subtests fail one by one. The message is given once, as it may hold all that the test printed.
            yield from [(name, status, "")] * (len(case.findall("failure")) - 1)
            yield name, status, message


def _row(case: Element) -> Row:
    parts = {child.tag: child for child in case}
    group, name, file = case.get("classname", ""), case.get("name", ""), case.get("file", "")
    module = file.removesuffix(".py").replace("/", ".")
    is_group = not name or (not group and name == module)
    if file and (is_group or f"{group}.".startswith(f"{module}.")):
        name = "::".join(filter(None, (file, *group[len(module) :].split("."), "" if is_group else name)))
    else:
        name = "::".join(filter(None, (group, name))) or "(unnamed)"
    if (fault := parts.get("failure", parts.get("error"))) is None:
        return name, "skipped" if "skipped" in parts or case.get("status") in ("notrun", "disabled") else "passed", ""
    status: Status = "unbuilt" if is_group else "failed"
    printed = parts["system-out"].text or "" if "system-out" in parts else ""
    printed = re.sub(r"(?m)^-+ Captured \w+ -+$", "", printed).strip()
    return name, status, (fault.text or fault.get("message", "")).strip() + (printed and f"\nIt printed:\n{printed}")
