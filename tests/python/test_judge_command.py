"""The judge's command, its files and its refusals."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, eventually

import outlive as ol
from outlive._torch.judge.results import Results
from outlive._torch.judge.sources import find_entries

EXAMPLES = ROOT / "examples" / "judge" / "kernelbench"
PROBLEM = EXAMPLES / "problem.py"


def start(*arguments):
    command = [sys.executable, "-m", "outlive", "judge", "--device", "cpu", *map(str, arguments)]
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    return subprocess.Popen(command, text=True, start_new_session=True, **pipes)


def test_the_command_prints_json_alone_ends_at_ctrl_c_and_resumes(tmp_path):
    # The problem and the first candidate are saved as Windows saves them, and both print.
    talk = "\nprint('{}', flush=True)  # é\n"
    folder, output, note = tmp_path / "a folder", tmp_path / "out.jsonl", tmp_path / "pid"
    folder.mkdir()
    for name, text in ("problem", PROBLEM.read_text()), ("a", "class ModelNew(Model): pass"):
        (folder / f"{name}.py").write_text(text + talk, encoding="utf-8-sig", newline="\r\n")
    (folder / "b.py").write_text(
        f"import os, time\nprint(os.getpid(), os.getcwd(), file=open({str(note)!r}, 'w'), "
        "flush=True)\ntime.sleep(100)"
    )
    arguments = folder / "problem.py", folder, "-o", output, "--jobs", 1, "--run-limit", 200
    with start(*arguments) as process:
        try:
            first = process.stdout.readline()
            assert first, process.stderr.read()
            eventually(lambda: note.exists() and note.read_text())
            os.killpg(process.pid, signal.SIGINT)
            rest, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, rest) == (130, "")
    assert errors.replace("{}\n", "") == "outlive judge: interrupted; the same command resumes\n"
    assert json.loads(first)["verdict"] == "right" and output.read_text() == first
    pid, scratch = note.read_text().split()
    assert not Path(scratch).exists()
    eventually(lambda: not Path("/proc", pid).exists())

    (folder / "b.py").unlink()
    with start(*arguments) as process:
        assert process.communicate(timeout=60) == (first, "") and process.returncode == 0


def test_the_command_names_a_mistake():
    with start(PROBLEM, "missing.py") as process:
        errors = "outlive judge: cannot read missing.py: No such file or directory\n"
        assert process.communicate(timeout=60) == ("", errors) and process.returncode == 1


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((PROBLEM, ROOT / "include"), {}, "holds no candidate"),
        ((PROBLEM, "import torch\n"), {}, "in a mapping"),
        ((PROBLEM, {"a": None}), {}, "'a' to a NoneType"),
        ((EXAMPLES, PROBLEM), {}, "does not tell which problem"),
        ((EXAMPLES, {"level_1_problem_3": ""}), {}, "but there are 0"),
        ((PROBLEM, EXAMPLES), {"rtol": float("nan")}, "rtol must be"),
        ((PROBLEM, EXAMPLES), {"runs": 0}, "runs must be"),
        ((PROBLEM, EXAMPLES), {"run_limit": 0}, "run_limit must be"),
        ((PROBLEM, EXAMPLES), {"jobs": 0}, "jobs must be"),
        ((PROBLEM, EXAMPLES), {"device": "tpu"}, "there are: .*cpu"),
        ((PROBLEM, EXAMPLES), {"output": EXAMPLES}, "cannot write"),
    ],
)
def test_mistakes_are_refused(arguments, options, words):
    with pytest.raises(ol.InvalidArgumentError, match=words):
        ol.judge(*arguments, **{"device": "cpu"} | options)


def test_files_of_one_name_are_told_apart(tmp_path):
    for name in ("a/k.py", "b/k.py", "b/l.py", "b/._l.py", "b/__init__.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    entries = find_entries(PROBLEM, [tmp_path / "a", tmp_path / "b", tmp_path / "b/l.py"])
    names = [each.candidate.name for each in entries]
    assert names == [str(tmp_path / "a/k.py"), str(tmp_path / "b/k.py"), "l.py"]


def test_an_output_that_holds_something_else_is_left_alone(tmp_path):
    path = tmp_path / "notes"
    for text in ("my notes", '{"name": 1}\n'):
        path.write_text(text)
        with pytest.raises(ol.InvalidArgumentError, match="line 1 of .* is not a verdict"):
            Results(path)
        assert path.read_text() == text


def test_an_output_that_an_editor_saved_is_resumed_by_one_run_at_a_time(tmp_path):
    path = tmp_path / "out.jsonl"
    a, b, c = (ol.Verdict(name, "p", "wrong", "why", digest="d") for name in "abc")
    path.write_text(f"{a.json()}\n\n{b.json()}", encoding="utf-8-sig", newline="\r\n")
    results = Results(path)
    with pytest.raises(ol.InvalidArgumentError, match="another run is writing"):
        Results(path)
    results.add(c)
    results.close()
    results = Results(path)
    results.close()
    assert [results.find(name, "d") for name in "abc"] == [a, b, c]
