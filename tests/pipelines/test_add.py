import shutil

import pytest

from clinigate.errors import InputError
from clinigate.pipelines.add import add
from clinigate.pipelines.init import init
from clinigate.pipelines.project import Project
from tests.projects import append, run, tinted_photos


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blank")
    (folder / ".gitignore").write_text("/mine\n")
    assert init(folder, demo=False)
    return folder


@pytest.fixture
def root(blank, tmp_path):
    return shutil.copytree(blank, tmp_path / "project")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return tinted_photos(tmp_path_factory.mktemp("photos"), range(24))


def test_a_new_project_is_committed_whole_and_has_no_phantom(root):
    assert run(root, "git", "status", "--short") == ""
    assert (root / ".gitignore").read_text().startswith("/mine\n")
    assert "phantom" not in (root / "dvc.yaml").read_text()
    assert Project.open(root).models == {}


def test_init_overwrites_nothing(root):
    with pytest.raises(InputError, match=r"already has dvc\.yaml"):
        init(root, demo=True)


@pytest.mark.slow
def test_added_photos_are_copied_and_stay_out_of_git(root, photos):
    append(root / "params.yaml", "# my note\n")
    add(Project.open(root), "throats", photos, "classification", accept=False)
    model = Project.open(root).model("throats")
    assert model.policy.exists() and model.dataset.contract.exists()
    assert len(list((root / model.dataset.entry.path).rglob("*.png"))) == 24
    assert "# my note" in (root / "params.yaml").read_text()
    assert ".png" not in run(root, "git", "status", "--short", "--untracked-files=all")
    with pytest.raises(InputError, match="already has something called Throats"):
        add(Project.open(root), "Throats", photos, "classification", accept=False)


@pytest.mark.parametrize(
    ("name", "task", "message"),
    [
        ("my data", "classification", "cannot be a name"),
        ("a@b", "classification", "cannot be a name"),
        ("none", "classification", "cannot be a name"),
        ("throats", "detection", "nothing to train detection on"),
    ],
)
def test_a_refused_add_leaves_the_project_as_it_was(root, photos, name, task, message):
    with pytest.raises(InputError, match=message):
        add(Project.open(root), name, photos, task, accept=False)
    assert run(root, "git", "status", "--short", "--ignored", "--", ":!.dvc") == ""
