"""Every package that the source imports is declared, and none is left for another to bring."""

import ast
import re
import sys
import tomllib

from tests.helpers import ROOT


def normal(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("-", "_")


def test_imported_packages_are_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for_users = [extras[name] for name in extras.keys() - {"test", "bench", "dev"}]
    declared = {normal(item) for group in (project["dependencies"], *for_users) for item in group}
    imported = set()
    for path in (ROOT / "duckdarray").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    assert {"numpy", "rich"} <= imported
    assert imported - sys.stdlib_module_names <= declared
