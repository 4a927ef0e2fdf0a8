import re
from pathlib import Path

import methylume

SOURCE = Path(methylume.__file__).parent
PARTS = ("formats", "dmr", "classifiers", "deconvolution", "sequence", "reporting", "simulation")
LEVELS = {"cli": 5, "__main__": 5, "__init__": 5, "pipeline": 4, **dict.fromkeys(PARTS, 3), "learning": 2, "genome": 1}


def test_imports_go_one_way():
    imports = {
        (path.relative_to(SOURCE).with_suffix("").parts[0], imported)
        for path in SOURCE.rglob("*.py")
        for imported in re.findall(r"(?:from|import) methylume\.(\w+)", path.read_text(encoding="utf-8"))
    }
    assert ("pipeline", "formats") in imports
    assert not [
        pair for pair in imports if LEVELS.get(pair[0], 0) < LEVELS.get(pair[1], 0) or pair[::-1] in imports - {pair}
    ]
    assert not imports & {("classifiers", "deconvolution"), ("deconvolution", "classifiers")}


def test_every_public_name_loads_and_no_package_hides_one():
    assert all(callable(getattr(methylume, name)) for name in dir(methylume))
    assert not set(dir(methylume)) & {path.stem for path in SOURCE.iterdir()}
