# RUN: %pytest
"""The package's imports point one way, also those inside functions."""

import ast
import graphlib

from support import ROOT

SOURCE_DIRECTORY = ROOT / "python"
# From the bottom up. The public modules are above them all.
LAYERS = [
    "_native", "_errors", "_hooks", "_tools", "_language", "_runtime", "_ops", "_torch", "_backend",
    "_cases",
]  # fmt: skip
GENERATED_MODULES = {"tilecore._native", "tilecore._language.builders"}


def get_module_name(path):
    return ".".join(path.relative_to(SOURCE_DIRECTORY).with_suffix("").parts).removesuffix(
        ".__init__"
    )


PATHS = {get_module_name(path): path for path in (SOURCE_DIRECTORY / "tilecore").rglob("*.py")}


def list_imports(path):
    """Yields the modules of the package that the file imports or names in a string."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path}:{node.lineno} has a relative import"
            for alias in node.names:
                name = f"{node.module}.{alias.name}"
                yield name if name in PATHS.keys() | GENERATED_MODULES else node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Constant) and str(node.value).startswith("tilecore._"):
            yield node.value


IMPORTS = {
    module: {name for name in list_imports(path) if name.partition(".")[0] == "tilecore"}
    for module, path in PATHS.items()
}


def get_layer_index(module):
    layer = [*module.split("."), ""][1]
    return LAYERS.index(layer) if layer.startswith("_") and layer != "__main__" else len(LAYERS)


def test_no_module_imports_a_higher_layer():
    assert "tilecore._runtime.dispatch" in IMPORTS["tilecore._ops.matmul"]
    upward = [
        (module, name)
        for module, names in IMPORTS.items()
        for name in names
        if get_layer_index(name) > get_layer_index(module)
    ]
    assert upward == []


def test_there_is_no_import_cycle():
    order = list(graphlib.TopologicalSorter(IMPORTS).static_order())
    assert order.index("tilecore._language.ir") < order.index("tilecore._torch.custom_ops")
