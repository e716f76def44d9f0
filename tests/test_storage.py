import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from edgedet import InputError
from edgedet.records import Stored
from edgedet.storage import files_in, new_file, new_folder, settle, slug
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
    assert (first.destination.read_text(), second.destination.read_text()) == ("first", "second")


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


def killed_at(call, work):
    """Whether `work` was cut short at its so-manyth change to a folder, with no clean-up."""
    if not (child := os.fork()):
        calls = count()

        def dying(function):
            return lambda *args, **kw: os._exit(9) if next(calls) == call else function(*args, **kw)

        try:
            for name in ("rename", "replace", "unlink", "mkdir", "rmdir", "fsync"):
                setattr(os, name, dying(getattr(os, name)))
            work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9


def make_folder(out, *names):
    with folder_result(out, *names):
        pass


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_instant_leaves_the_old_folder_or_the_new_and_no_litter():
    old, new, seen = ["old/a", "both"], ["both", "new/b"], set()
    for call in count():
        make_folder("out", *old)
        assert everything_in("out") == ["both", "index.json", "old", "old/a"]
        if not killed_at(call, lambda: make_folder("out", *new)):
            break
        settle(Path("out"), "index.json")
        listed = Index.read(Path("out/index.json")).files
        (text,) = {Path("out", name).read_text() for name in listed}
        assert sorted(text.split()) == listed
        seen.add(text)
    assert seen == {" ".join(old), " ".join(new)}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_instant_leaves_the_old_file_or_the_new():
    def write(text):
        with file_result("a") as draft:
            draft.path.write_text(text)

    seen = set()
    for call in count():
        write("ours, old")
        assert everything_in(Path()) == ["a"]
        if not killed_at(call, lambda: write("ours, new")):
            break
        seen.add(Path("a").read_text())
    assert seen == {"ours, old", "ours, new"}


def test_runs_that_race_for_one_name_never_mix():
    def run(number):
        make_folder("out", "a", "b", f"own{number}")
        make_folder(None, "a", f"own{number}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, range(24)))
    listed = Index.read(Path("out/index.json")).files
    assert {Path("out", name).read_text() for name in listed} == {" ".join(listed)}
    assert everything_in("out") == sorted([*listed, "index.json"])
    assert len({(each / "a").read_text() for each in Path().glob("result*")}) == 24


def test_work_with_a_key_awaits_the_same_key_unless_a_run_is_still_at_it():
    def keyed(key):
        return new_file(None, Path("a.txt"), Path.exists, resume_key=key)

    with pytest.raises(KeyboardInterrupt) as stop, keyed("one") as draft:
        (draft.scratch / "half").write_text("done")
        raise KeyboardInterrupt
    assert "same command continues" in stop.value.__notes__[0]
    with keyed("other") as other, keyed("one") as same, keyed("one") as rival:
        assert [files_in(each.scratch) for each in (other, same, rival)] == [[], ["half"], []]
        for each in (other, same, rival):
            each.path.touch()
    assert everything_in(Path()) == ["a-2.txt", "a-3.txt", "a.txt"]
