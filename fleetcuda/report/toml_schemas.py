"""JSON Schemas of the TOML files that people write, for their editors."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from fleetcuda.actions import ACTIONS
from fleetcuda.history.baseline import BaselineFile
from fleetcuda.inventory.schema import InventoryFile
from fleetcuda.probe import playbook as probes
from fleetcuda.remedy import playbook as fixes
from fleetcuda.tomlfile import as_list

_A_PARAMETER = {"type": "string", "pattern": r"\$\{\w+"}


class _AsWritten(GenerateJsonSchema):
    """Describes a model as people write it in TOML: with no null, and with one item allowed for any list."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        described = super().default_schema(schema)
        return {key: value for key, value in described.items() if key != "default" or isinstance(value, str | int)}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        described = super().function_before_schema(schema)
        if schema["function"]["function"] is as_list and "items" in described:
            return {"anyOf": [described, described["items"]]}
        return described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def toml_schemas() -> dict[str, JsonSchemaValue]:
    probe_playbook = _schema(probes._PlaybookFile, "A fleetcuda probe playbook")
    column = probe_playbook["$defs"]["_ProbeEntry"]["properties"]["column"]
    column["type"] = ["string", "boolean"]
    return {
        "inventory": _schema(InventoryFile, "A fleetcuda inventory"),
        "baseline": _schema(BaselineFile, "A fleetcuda baseline"),
        "probe-playbook": probe_playbook,
        "fix-playbook": _fix_playbook(),
    }


def _schema(model: type[BaseModel], title: str) -> JsonSchemaValue:
    described = model.model_json_schema(schema_generator=_AsWritten)
    described.pop("description", None)
    return described | {"title": title}


def _fix_playbook() -> JsonSchemaValue:
    """Describe a fix playbook. Its model leaves the steps as plain tables, so their schemas are added here."""
    playbook = _schema(fixes.PlaybookFile, "A fleetcuda fix playbook")
    by_action = []
    for name, action in ACTIONS.items():
        step = _schema(action, name)
        playbook["$defs"] |= step.pop("$defs", {})
        keys = step["properties"] | {
            "name": {"type": "string"},
            "when": {"type": "boolean"},
            "on": {"enum": list(fixes.SIDES)},
        }
        step["properties"] = {key: _or_a_parameter(value) for key, value in keys.items()}
        by_action.append({"if": {"properties": {"action": {"const": name}}}, "then": step})
    playbook["$defs"]["Step"] = {
        "type": "object",
        "properties": {"action": {"enum": list(ACTIONS)}},
        "required": ["action"],
        "allOf": by_action,
    }
    step = {"$ref": "#/$defs/Step"}
    playbook["properties"]["steps"] = {"anyOf": [{"type": "array", "items": step, "minItems": 1}, step]}
    a_default = {"type": ["string", "number", "boolean", "array"]}
    playbook["properties"]["params"]["additionalProperties"] = {"anyOf": [{"$ref": "#/$defs/Param"}, a_default]}
    return playbook


def _or_a_parameter(described: JsonSchemaValue) -> JsonSchemaValue:
    takes_any_text = described.get("type") == "string" and described.keys().isdisjoint(("enum", "pattern"))
    return described if takes_any_text else {"anyOf": [described, _A_PARAMETER]}
