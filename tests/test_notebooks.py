"""The notebooks run, are stored with their outputs, and keep to the public API."""

import ast
import importlib
import re
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
PUBLIC_MODULES = {"micrograd", "micrograd.nn", "micrograd.optim", "micrograd.testing"}

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def pictures(notebook):
    kinds = [kind for output in outputs(notebook) for kind in output.get("data", {})]
    return [kind for kind in kinds if kind.startswith("image/") or kind == "text/html"]


def complaints(notebook):
    return [o for o in outputs(notebook) if o.output_type == "error" or o.get("name") == "stderr"]


def private_names(source):
    """The names in `source` that start with an underscore, or that micrograd does not export."""

    def exported(module, name):
        return module in PUBLIC_MODULES and name in importlib.import_module(module).__all__

    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(attr=name) if name.startswith("_"):
                yield name
            case ast.Attribute(ast.Name("mg"), name) if not exported("micrograd", name):
                yield name
            case ast.Attribute(ast.Name("nn"), name) if not exported("micrograd.nn", name):
                yield name
            case ast.keyword(str(name)) if name.startswith("_"):
                yield name
            case ast.alias(name) if name.startswith("micrograd.") and name not in PUBLIC_MODULES:
                yield name
            case ast.ImportFrom(str(module), names) if module.startswith("micrograd"):
                yield from (alias.name for alias in names if not exported(module, alias.name))


def test_all_six_are_found():
    assert [path.name[0] for path in NOTEBOOKS] == list("123456")


@each_notebook
def test_runs_and_draws_the_stored_pictures(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(path, as_version=4)
    stored = pictures(notebook)
    # With no installed kernels to choose from, Jupyter starts one on this interpreter.
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(notebook, manager, timeout=300)
    client.execute(cwd=tmp_path, cleanup_kc=True)
    assert pictures(notebook) == stored
    assert not [o.text for o in complaints(notebook) if "Warning" in o.text]


@each_notebook
def test_is_stored_as_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert pictures(notebook)
    assert not complaints(notebook)
    assert not any("execution" in cell.metadata for cell in cells)  # timestamps
    assert not re.search(r"site-packages|/(home|tmp|Users)/\w+/", path.read_text(encoding="utf-8"))
    assert path.stat().st_size < 600_000


@each_notebook
def test_links_lead_to_notebooks(path):
    links = re.findall(r"\]\((\S+\.ipynb)\)", path.read_text(encoding="utf-8"))
    assert {FOLDER / link for link in links} <= set(NOTEBOOKS)


@each_notebook
def test_uses_no_private_names(path):
    cells = code_cells(nbformat.read(path, as_version=4))
    assert [name for cell in cells for name in private_names(cell.source)] == []


@pytest.mark.parametrize(
    "source",
    [
        "y._prev",
        "mg.engine.record",
        "nn.watching",
        "nn.Neuron(2, _nout=3)",
        "import micrograd.compiler",
        "from micrograd import tree",
        "from micrograd.op import OPS",
    ],
)
def test_a_private_name_is_noticed(source):
    assert list(private_names(source))
