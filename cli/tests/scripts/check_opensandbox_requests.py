"""Validates bodies against OpenSandbox's models. The file maps a model's name to its bodies. Prints how many passed."""

import json
import sys
from pathlib import Path

from opensandbox_server.api import schema

checked = 0
for name, bodies in json.loads(Path(sys.argv[1]).read_text()).items():
    for body in bodies:
        understood = getattr(schema, name).model_validate(body).model_dump(by_alias=True, exclude_unset=True)
        # Some models drop a field that they do not know, which would hide a misspelt one.
        if understood != body:
            sys.exit(f"{name} read {body} as {understood}")
        checked += 1
print(checked)
