"""Says which PyTorch this Python has, without importing it or touching a GPU."""

import ast
import importlib.util
import site
import sys
from pathlib import Path

from library_versions import driver_cuda
from records import emit


def read_constants(path: Path) -> dict[str, object]:
    constants: dict[str, object] = {}
    for statement in ast.parse(path.read_text()).body:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and isinstance(statement.value, ast.Constant):
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            constants[ast.unparse(target)] = statement.value.value
    return constants


def main() -> None:
    package = importlib.util.find_spec("torch")
    build = read_constants(Path(package.origin).with_name("version.py")) if package and package.origin else {}
    # The first is this program's own folder. The user's folder joins sys.path only once it exists.
    paths = [*sys.path[1:], site.getusersitepackages()]
    emit("probe", torch=build.get("__version__"), cuda=build.get("cuda"), driverCuda=driver_cuda(), paths=paths)


if __name__ == "__main__":
    main()
