"""The rules as a JSON Schema, for editors."""

import json
from typing import Any

from autodev.config.schema import Rules, Vocabulary


def json_schema(known: Vocabulary) -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Rules.model_json_schema()}
    sections, top = schema["$defs"], schema["properties"]

    def choice_in(section: Any, key: str) -> Any:
        return section["properties"][key]["anyOf"][0]

    sections["Agent"]["properties"]["commands"]["items"]["anyOf"] = [{"enum": [*known.commands]}, {"pattern": r"\."}]
    choice_in(schema, "preset")["enum"] = list(known.presets)
    choice_in(sections["Sandbox"], "kind")["enum"] = list(known.sandboxes)
    # Each of these may be given by its main value alone.
    top["scheduler"]["anyOf"].append(sections["Scheduler"]["properties"]["kind"])
    top["sandbox"]["anyOf"].append(choice_in(sections["Sandbox"], "kind"))
    top["summarizer"]["anyOf"].append(choice_in(sections["ModelRules"], "model"))
    return json.dumps(schema, indent=2)
