import itertools
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import skimage.data
from PIL import Image

from rads_jax.cli.main import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "third_party" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run_examples(page):
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)), {})


@pytest.mark.parametrize(
    "page", ["README.md", pytest.param("docs/python.md", marks=pytest.mark.slow)]
)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("your_photos").mkdir()
    Image.fromarray(skimage.data.chelsea()).save("your_photos/cat.png")
    Image.fromarray(skimage.data.coffee()).save("your_photos/coffee.png")
    run_examples(page)
    assert "accept espresso" in capsys.readouterr().out


@pytest.mark.usefixtures("standard_promotion")
def test_the_open_set_steps_run():
    run_examples("docs/open-set-methods.md")


@pytest.mark.slow
@pytest.mark.usefixtures("standard_promotion")
def test_the_open_set_guide_runs(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("bike", "mug"):
        shutil.copytree(data / "office31" / "dslr" / name, Path("labelled", name))
    for name in ("mug", "ruler"):
        shutil.copytree(data / "office31" / "webcam" / name, Path("photos", name))
    run_examples("docs/open-set.md")
    assert {"accept mug", "unknown unknown"} <= set(capsys.readouterr().out.splitlines())


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_gate_guide_runs(data, tmp_path, monkeypatch, capsys):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    for domain, name in itertools.product(("amazon", "webcam"), ("bike", "keyboard", "mug")):
        (folder := Path("Office31", domain, name)).mkdir(parents=True)
        for file in sorted((data / "office31" / domain / name).iterdir())[:20]:
            shutil.copy(file, folder)
    runpy.run_path(ROOT / "examples" / "train_office31.py")["main"](Path("Office31"), 64)
    guide = (ROOT / "docs" / "gate.md").read_text().replace("\\\n", "")
    commands = [shlex.split(line) for line in re.findall(r"^rads (.*)", guide, re.MULTILINE)]
    smaller = {"styles": ["--size", "64"], "calibrate": ["--max-error", "0.5"]}
    assert [run(x + smaller.get(x[0], [])) for x in commands] == [0] * 5
    assert "of the accepted images are wrong" in capsys.readouterr().out
    run_examples("docs/gate.md")
    assert " accept bike" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]
