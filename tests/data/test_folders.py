import pytest

import rads_jax as rads
from rads_jax.data import folders
from rads_jax.data.folders import find_images
from rads_jax.runtime.files import claim


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def names(root):
    return [path.relative_to(root).as_posix() for path in find_images(root).paths]


def test_litter_is_ignored_and_other_files_are_counted(tmp_path):
    touch(tmp_path, "b/IMG.JPG", "a.png", "c.heic", "notes.txt", ".DS_Store", "b/._IMG.JPG")
    touch(tmp_path, "Thumbs.db", "__MACOSX/b/x.jpg", ".ipynb_checkpoints/a-checkpoint.png")
    assert names(tmp_path) == ["a.png", "b/IMG.JPG", "c.heic"]
    assert find_images(tmp_path).skipped == 1


def test_links_are_followed_and_loops_end(tmp_path):
    touch(tmp_path, "root/a/1.jpg", "root/b/2.jpg", "elsewhere/3.jpg", "beside.jpg")
    root = tmp_path / "root"
    links = {"a/up": root, "a/out": tmp_path, "c": tmp_path / "elsewhere", "self": root / "self"}
    for name, target in (links | {"gone.jpg": root / "nothing"}).items():
        (root / name).symlink_to(target)
    assert names(root) == ["a/1.jpg", "b/2.jpg", "c/3.jpg", "gone.jpg"]


def test_results_are_read_only_when_asked_for_by_name(tmp_path):
    with claim(tmp_path / "out", {}):
        touch(tmp_path, "a.png", "out/views/b.png")
    assert names(tmp_path) == ["a.png"]
    assert names(tmp_path / "out") == ["views/b.png"]


def test_a_closed_folder_is_an_input_with_an_error(tmp_path, monkeypatch):
    touch(tmp_path, "a.png", "closed/b.png")
    monkeypatch.setattr("os.access", lambda path, _: path.name != "closed")  # Root opens any.
    assert names(tmp_path) == ["a.png", "closed"]
    with pytest.raises(rads.RadsError, match="could not be listed"):
        rads.load_image(tmp_path / "closed", rads.Preprocessing())


def test_a_missing_or_empty_folder_is_named(tmp_path):
    with pytest.raises(rads.UsageError, match="holds no images"):
        find_images(tmp_path)
    with pytest.raises(rads.UsageError, match="nothing does not exist"):
        find_images(tmp_path / "nothing")


def test_too_many_files_are_refused(photos, monkeypatch):
    monkeypatch.setattr(folders, "MAX_FILES", 6)
    assert len(find_images(photos).paths) == 6
    (photos / "one more.txt").touch()
    with pytest.raises(rads.UsageError, match="more than 6 files"):
        find_images(photos)
