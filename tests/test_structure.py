import ast
import sys
from pathlib import Path

import methylume

SOURCE = Path(methylume.__file__).parent
LAYERS = (
    *("__main__", "__init__", "cli", "pipeline", "workflows", "monitoring", "cohorts", "reporting", "training"),
    *("inference", "models", "published", "sites", "dmr", "simulation", "formats", "learning", "genome"),
)


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer(name):
    """The other single files at the top of the package lie below everything."""
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def test_imports_go_down_the_layers():
    assert {path.parent.name for path in SOURCE.glob("*/__init__.py")} <= set(LAYERS)
    imports = {
        (path.relative_to(SOURCE).with_suffix("").parts[0], name.split(".")[1])
        for path in SOURCE.rglob("*.py")
        for name in imports_of(path)
        if name.startswith("methylume.")
    }
    assert ("pipeline", "formats") in imports
    assert not [(user, used) for user, used in imports if layer(user) > layer(used)]


def test_inference_needs_only_numpy_scipy_and_numba():
    used = {name.split(".")[0] for path in SOURCE.glob("inference/*.py") for name in imports_of(path)}
    assert used - sys.stdlib_module_names <= {"methylume", "numpy", "scipy", "numba"}


def test_the_pipeline_has_one_file_a_public_function():
    functions = {
        name for name in methylume.__all__ if getattr(methylume, name).__module__.startswith("methylume.pipeline")
    }
    assert functions == {path.stem for path in SOURCE.glob("pipeline/[!_]*.py")}


def test_every_public_name_loads_and_no_package_hides_one():
    assert all(callable(getattr(methylume, name)) for name in methylume.__all__)
    assert not set(methylume.__all__) & {path.stem for path in SOURCE.iterdir()}
