from contextlib import contextmanager
from pathlib import Path

import pytest

from edgedet import InputError
from edgedet.records import Stored
from edgedet.storage import files_in, new_file, new_folder, slug
from tests.support import everything_in


class Index(Stored):
    remedy = ""
    format: str = "edgedet-test"
    files: list[str]


def file_result(out=None):
    return new_file(out, Path("results/a.txt"), lambda path: path.read_text().startswith("ours"))


@contextmanager
def folder_result(out, *names):
    with new_folder(out, Path("result"), "index.json", Index) as draft:
        for name in names:
            (draft.path / name).parent.mkdir(exist_ok=True)
            (draft.path / name).write_text(" ".join(names))
        yield
        Index(files=files_in(draft.path)).write(draft.path / "index.json")


def test_two_runs_at_once_get_different_names():
    with file_result() as first, file_result() as second:
        first.path.write_text("first")
        second.path.write_text("second")
    assert everything_in("results") == ["a-2.txt", "a.txt"]
    assert first.destination.read_text() == "first"


def test_out_replaces_an_earlier_result_only_when_the_new_one_is_whole():
    Path("a").write_text("ours, old")
    with pytest.raises(KeyboardInterrupt), file_result("a") as draft:
        draft.path.write_text("ours, ha")
        raise KeyboardInterrupt
    assert (everything_in(Path()), Path("a").read_text()) == (["a"], "ours, old")
    with file_result("a") as draft:
        draft.path.write_text("ours, new")
    assert Path("a").read_text() == "ours, new"


@pytest.mark.parametrize("out", ["mine/notes", "mine", "mine/notes/below"])
@pytest.mark.parametrize("result", [file_result, folder_result])
def test_a_users_things_are_refused_before_any_work(result, out):
    Path("mine").mkdir()
    Path("mine/notes").write_text("precious")
    with pytest.raises(InputError), result(out):
        pytest.fail("the work began")
    assert Path("mine/notes").read_text() == "precious"


def test_replacing_a_folder_keeps_what_a_user_added():
    with folder_result("out", "old/a", "both"):
        pass
    Path("out/notes").write_text("precious")
    with folder_result("out", "both", "new"):
        pass
    assert everything_in("out") == ["both", "index.json", "new", "notes"]
    assert Path("out/both").read_text() == "both new"

    with pytest.raises(InputError, match="notes"), folder_result("out", "notes"):
        pass
    assert Path("out/notes").read_text() == "precious"


def test_an_index_cannot_claim_files_outside_its_folder():
    Path("outside").touch()
    Path("out").mkdir()
    Index(files=["../outside"]).write(Path("out/index.json"))
    with folder_result("out", "a"):
        pass
    assert Path("outside").exists()


def test_the_working_folder_can_be_the_result():
    with folder_result(".", "a"):
        pass
    assert everything_in(Path()) == ["a", "index.json"]


def test_names_from_data_stay_in_their_folder():
    assert [slug(name) for name in ("../../etc", "é 1/2", "..")] == ["etc", "é_1_2", "result"]
