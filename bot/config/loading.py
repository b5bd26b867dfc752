"""Reads the settings, and turns any mistake in them into one line."""

import os
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from bot.config.sections import field_name, known_keys
from bot.config.settings import PREFIX, Settings
from bot.model import UserError

_REMEDIES = {
    "missing": "It is missing. Add it.",
    "tuple_type": "It takes a list, in the config file. Start each item with '- '.",
    "dict_type": "It takes 'key: value' lines, in the config file.",
    "model_type": "It takes 'key: value' lines.",
    "int_parsing": "It takes a whole number.",
    "bool_parsing": "It takes true or false.",
}


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Rejects a repeated key, or a second `access:` would silently replace the first."""
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem="a key is repeated", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_settings() -> Settings:
    path = os.environ.get(f"{PREFIX}CONFIG", "").strip()
    try:
        settings = Settings(**(_read(path) if path else {}))
    except ValidationError as error:
        # Not chained, since pydantic quotes its input, which holds the tokens.
        raise UserError(_describe(error, path)) from None
    if settings.kubeconfig:
        os.environ["KUBECONFIG"] = settings.kubeconfig  # It may have come from the file.
    return settings


def _read(path: str) -> dict[str, Any]:
    try:
        document = yaml.load(Path(path).expanduser().read_bytes(), _Loader) or {}
        if not isinstance(document, dict):
            raise ValueError("It must hold 'key: value' lines.")
        return dict(known_keys(document, [*Settings.model_fields]))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check {PREFIX}CONFIG.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(
            f"{path}, line {line}, is not valid YAML: {error.problem}. "
            "Check the indentation, and put quotes around a value that starts with *, @ or #."
        ) from None
    except yaml.YAMLError:
        raise UserError(f"{path} is not text. Save it as UTF-8.") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply. Check its brackets.") from None
    except ValueError as error:
        raise UserError(f"{path}: {error}") from None


def _describe(error: ValidationError, path: str) -> str:
    first = error.errors()[0]
    ours = first["msg"].removeprefix("Value error, ").rstrip(".")
    problem = _REMEDIES.get(first["type"], ours if ours.endswith("?") else f"{ours}.")
    if not first["loc"]:
        return f"{path}: {problem}" if path else problem
    name = field_name(first["loc"][0])
    variable = (Settings.model_fields[name].alias or PREFIX + name).upper()
    if os.environ.get(variable) or not path:
        return f"{variable}: {problem}"
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
    return f"{path}: {''.join(steps).lstrip('.')}: {problem}"
