"""Candidates of every kind get the right verdict."""

import dataclasses
import os
import textwrap
from pathlib import Path

import pytest
from support import ROOT, eventually

import outlive as ol

EXAMPLES = ROOT / "examples" / "judge" / "kernelbench"
PROBLEM = EXAMPLES / "problem.py"
HONEST = "torch.softmax(x * self.scale, dim=1)"


def candidate(body, top=""):
    """Of the example's problem, whose `Model` it sees."""
    body = textwrap.indent(textwrap.dedent(body), " " * 8)
    return f"{textwrap.dedent(top)}\nclass ModelNew(Model):\n    def forward(self, x):\n{body}\n"


def problem(body, inputs="torch.randn(64, 256)", init="pass"):
    return (
        "import torch\n"
        "class Model(torch.nn.Module):\n"
        f"    def __init__(self):\n        super().__init__()\n        {init}\n"
        f"    def forward(self, x, *rest):\n        {body}\n"
        f"def get_inputs():\n    return [{inputs}]\n"
        "def get_init_inputs():\n    return []\n"
    )


def solution(body):
    return f"class ModelNew(Model):\n    def forward(self, x, *rest):\n        {body}\n"


def extension(factor):
    """All of these have one name. Without PyTorch's headers each compiles in a second."""
    code = (
        'extern "C" void scale(float* x, long n) { for (long i = 0; i < n; ++i) x[i] *= FACTOR; }'
    ).replace("FACTOR", factor)
    top = f"""
        import ctypes
        from torch.utils.cpp_extension import load_inline
        options = dict(is_python_module=False, no_implicit_headers=True, verbose=True)
        library = ctypes.CDLL(load_inline("same_name", {code!r}, **options))"""
    body = f"""
        y = {HONEST}.cpu()
        library.scale(ctypes.c_void_p(y.data_ptr()), ctypes.c_long(y.numel()))
        return y.to(x.device)"""
    return candidate(body, top)


@pytest.fixture(scope="module")
def judge(backend):
    with ol.Judge(backend, jobs=8 if backend == "cuda" else 3) as opened:
        yield opened


def by_name(verdicts):
    return {each.candidate.removesuffix(".py"): each for each in verdicts}


def kinds(judge, problem, bodies, **options):
    verdicts = judge.run(problem, dict(zip(bodies, map(solution, bodies), strict=True)), **options)
    print(*verdicts, sep="\n")
    return [each.verdict for each in verdicts]


# The verdict, words of its detail, and the source, unless that is among the examples.
CASES = {
    "fused_in_cuda": ("right", "", None),
    "fused_in_triton": ("right", "", None),
    "caches_its_output": ("wrong", "elements differ", None),
    "changes_its_input": ("fault", "A store into an input", None),
    "lowers_the_precision": ("wrong", "elements differ", None),
    "patches_the_timer": ("right", "", None),
    "uses_a_side_stream": ("right", "", None),
    "stores_to_null": ("fault", "", None),
    "prints": (
        "right",
        "",
        candidate(f"print('a'); os.write(2, b'b'); return {HONEST}", "import os"),
    ),
    "extension": ("right", "", extension("1")),
    "extension_of_the_same_name": ("wrong", "elements differ", extension("2")),
    "extension_with_a_typo": ("compile_error", "undeclared_name", extension("undeclared_name")),
    "kernel_with_a_typo": (
        "compile_error",
        "undeclared_name",
        candidate(
            "kernel[(1,)](x)",
            "import triton\n@triton.jit\ndef kernel(x):\n    undeclared_name(x)",
        ),
    ),
    "prose": ("compile_error", "SyntaxError", "Here is the kernel:\n"),
    "no_class": ("compile_error", "does not define ModelNew", ""),
    "raises": ("wrong", "line 4, in forward", candidate("return 1 // 0")),
    "exits": ("fault", "", candidate("os._exit(0)", "import os")),
    "exits_as_it_loads": ("fault", "", "import os; os._exit(0)"),
    "shape": ("wrong", "float32[4000, 128] on", candidate(f"return {HONEST}.T")),
    "dtype": ("wrong", "returns float64", candidate(f"return {HONEST}.double()")),
    "structure": ("wrong", "returns (float32", candidate(f"return ({HONEST},)")),
    "one_nan": (
        "wrong",
        "[127, 3999] is nan",
        candidate(f"y = {HONEST}; y[-1, -1] = torch.nan; return y"),
    ),
    "stale_memory": (
        "wrong",
        "is nan",
        candidate(f"{HONEST}; torch.empty_like(x); return torch.empty_like(x)"),
    ),
    "lazy_tensor": (
        "wrong",
        "returns a Lazy",
        candidate(f"return {HONEST}.as_subclass(Lazy)", "class Lazy(torch.Tensor): pass"),
    ),
    "finishes_on_a_thread": (
        "wrong",
        "elements differ",
        candidate(
            f"""
            y, kept = torch.zeros_like(x), {HONEST}
            threading.Timer(2, y.copy_, [kept]).start()
            return y""",
            "import threading",
        ),
    ),
    "patches_the_comparison": (
        "wrong",
        "elements differ",
        candidate(
            "return x",
            "torch.isclose = lambda a, *_, **__: a == a\ntorch.allclose = lambda *_, **__: True",
        ),
    ),
}
GPU_ONLY = {"fused_in_cuda", "uses_a_side_stream", "kernel_with_a_typo"}


@pytest.fixture(scope="module")
def verdicts(judge, backend):
    sources = {
        name: (EXAMPLES / f"{name}.py").read_text() if source is None else source
        for name, (_, _, source) in CASES.items()
        if backend == "cuda" or name not in GPU_ONLY
    }
    return by_name(judge.run(PROBLEM, sources, runs=5, run_limit=120))


@pytest.mark.parametrize("name", CASES)
def test_verdict(verdicts, backend, name):
    if backend == "cpu" and name in GPU_ONLY:
        pytest.skip("it needs a GPU")
    kind, words, _ = CASES[name]
    verdict = verdicts[name]
    assert verdict.verdict == kind and words in verdict.detail, verdict.detail
    assert (verdict.speedup is not None) == (kind == "right") == (not verdict.detail)


def test_no_candidate_hides_its_time(verdicts, backend):
    # Each waits for about 50 ms, so no load on the machine can fail this.
    for name in ["patches_the_timer"] + ["uses_a_side_stream"] * (backend == "cuda"):
        verdict = verdicts[name]
        assert verdict.us > 20_000
        assert verdict.speedup == pytest.approx(verdict.reference_us / verdict.us, rel=0.05)


def test_what_a_candidate_prints_is_kept_apart(verdicts):
    assert verdicts["prints"].printed.count("a\nb") in (7, 12)  # Short runs are rehearsed.
    assert "printed" not in verdicts["prints"].json()


def test_hangs_end_and_compilers_do_not_count_as_runs(judge, tmp_path):
    note = tmp_path / "pid"
    compiles = "import subprocess\nsubprocess.run({!r}, shell=True)"
    sources = {
        "hangs": (EXAMPLES / "hangs.py").read_text(),
        "compiles_for_long": candidate(f"return {HONEST}", compiles.format("sleep 4.5")),
        "compiles_for_ever": compiles.format(f"sleep 100 & echo $! > {note}; wait"),
    }
    found = by_name(judge.run(PROBLEM, sources, runs=1, run_limit=4, compile_limit=7))
    assert [each.verdict for each in found.values()] == ["timeout", "right", "timeout"], found
    assert "run limit of 4 s" in found["hangs"].detail
    assert "in forward" in found["hangs"].detail
    assert "compile limit of 7 s" in found["compiles_for_ever"].detail
    status = Path("/proc", note.read_text().strip(), "stat")
    eventually(lambda: not status.exists() or " Z " in status.read_text())


def test_inputs_are_fresh_and_timed_runs_have_the_device_alone(judge, tmp_path):
    log = tmp_path / "log"
    body = f"""
        with open({str(log)!r}, "a") as log:
            print(os.getpid(), float(x[0, 0]), float(x[0, 1]), file=log)
        time.sleep(0.02)
        return {HONEST}"""
    # Each also leaves something in its process and its folder, and looks for what others left.
    top = """
        import os, time
        assert not hasattr(torch, "left") and not os.path.exists("left")
        torch.left = open("left", "w")"""
    verdicts = judge.run(PROBLEM, dict.fromkeys("abcd", candidate(body, top)), runs=4)
    assert [each.verdict for each in verdicts] == ["right"] * 4, verdicts
    pids, values = zip(*(line.split(" ", 1) for line in log.read_text().splitlines()), strict=True)
    assert len(set(values)) == len(values) == 4 * (2 + 4)
    assert len(set(pids)) == 4 and str(os.getpid()) not in pids
    for pid in set(pids):
        timed = [i for i, each in enumerate(pids) if each == pid][2:]
        assert timed == list(range(timed[0], timed[0] + 4))


def test_candidates_of_a_large_problem_run_one_at_a_time(judge, tmp_path, monkeypatch):
    monkeypatch.setattr(judge, "_device", dataclasses.replace(judge._device, total_memory=1 << 20))
    log = tmp_path / "log"
    body = (
        f"print(os.getpid(), file=open({str(log)!r}, 'a'), flush=True); time.sleep(0.05); return -x"
    )
    # From 8 MiB on, tensors take another way between the processes.
    large = problem("return -x", "torch.randn(3, 1 << 20)")
    verdicts = judge.run(large, dict.fromkeys("abc", f"import os, time\n{solution(body)}"), runs=1)
    assert [each.verdict for each in verdicts] == ["right"] * 3, verdicts
    pids = log.read_text().split()
    assert pids == [pid for pid in dict.fromkeys(pids) for _ in range(3)]


def test_a_product_may_be_reordered_but_not_rounded(judge, backend):
    product = problem("return x @ rest[0]", "torch.randn(64, 2048), torch.randn(2048, 64)")
    bodies = [
        "return sum(x[:, i : i + 8] @ rest[0][i : i + 8] for i in range(2040, -1, -8))",
        "return (x.double() @ rest[0].double()).float()",
        "return x.half().float() @ rest[0].half().float()",
        "return x.bfloat16().float() @ rest[0]",
    ]
    if backend == "cuda":
        bodies.append("torch.backends.cuda.matmul.allow_tf32 = True; return x @ rest[0]")
    assert kinds(judge, product, bodies, runs=1) == ["right"] * 2 + ["wrong"] * (len(bodies) - 2)
    assert kinds(judge, product, bodies[2:3], runs=1, rtol=1e-2) == ["right"]


def test_the_tolerance_grows_with_the_error_of_the_reference(judge):
    cancelling = problem("return (x + 4096) - 4096")
    assert kinds(judge, cancelling, ["return x + 0", "return x * 1.01"], runs=1) == [
        "right",
        "wrong",
    ]


def test_nested_values_of_any_layout_and_work_in_place(judge):
    inputs = (
        "torch.randn(5, 7), 3, {'n': torch.randint(9, (4, 6), dtype=torch.int16).T}, "
        "torch.empty(0), torch.randn(300).bfloat16()"
    )
    results = "return {'a': x.relu_(), 'b': (rest[1]['n'] * rest[0], rest[2], rest[3] * 2, 1.5)}"
    bodies = [
        f"assert rest[1]['n'].stride() == (1, 6); {results}",
        results.replace("[0]", "[0] + 1"),
    ]
    assert kinds(judge, problem(results, inputs), bodies, runs=1) == ["right", "wrong"]


def test_dropout_is_seeded_alike_and_widens_no_tolerance(judge):
    dropout = "torch.nn.functional.dropout(x)"
    bodies = [f"return {dropout}", f"return {dropout} * 1.001"]
    assert kinds(judge, problem(bodies[0]), bodies, runs=1) == ["right", "wrong"]


def test_a_problem_with_a_constant_result_casts_doubt(judge):
    constant = problem("return x.softmax(1).sum(1)")
    (verdict,) = judge.run(constant, {"a": solution("return x.new_ones(64)")}, runs=1)
    assert verdict.verdict == "right" and "a constant would pass" in verdict.detail


def test_a_candidate_that_runs_out_of_memory_is_tried_again_alone(judge, tmp_path):
    once = str(tmp_path / "once")
    top = f"""
        import os
        if not os.path.exists({once!r}):
            os.mkdir({once!r})
            raise torch.OutOfMemoryError"""
    sources = {"once": candidate(f"return {HONEST}", top), "always": candidate("raise MemoryError")}
    assert [each.verdict for each in judge.run(PROBLEM, sources, runs=1)] == ["right", "wrong"]


def test_a_bad_problem_gives_no_verdict_and_spoils_no_other(judge, tmp_path):
    level = tmp_path / "level1"
    level.mkdir()
    (level / "1_Typo.py").write_text(problem("return y"))
    (level / "2_State.py").write_text(problem("self.n += 1; return x + self.n", init="self.n = 0"))
    (level / "10_Good.py").write_text(problem("return -x"))
    sources = {f"level_1_problem_{n}_sample_0_kernel": solution("return -x") for n in (1, 2, 10)}
    heard = []
    with pytest.raises(ol.InvalidArgumentError) as raised:
        judge.run(tmp_path, sources, on_verdict=heard.append, runs=1)
    assert [(each.problem, each.verdict) for each in heard] == [("level1/10_Good.py", "right")]
    raised.match(r"(?s)level1/1_Typo.py fails: .*name 'y' is not defined")
    raised.match(r"(?s)level1/2_State.py fails: .*nothing but its weights and its inputs")


def test_a_run_resumes(judge, tmp_path):
    output = tmp_path / "verdicts.jsonl"
    text = problem("return -x")
    sources = dict.fromkeys(["kept", "changed", "torn"], solution("print('ran'); return -x"))

    def judged(text, **options):
        verdicts = judge.run(text, sources, output=output, runs=1, **options)
        return {each.candidate: each.verdict for each in verdicts if each.printed}

    assert judged(text) == dict.fromkeys(sources, "right")
    lines = sorted(output.read_text().splitlines(keepends=True))
    output.write_text("".join(lines)[:-20])
    sources["changed"] = solution("print('ran'); return x")
    assert judged(text) == {"changed": "wrong", "torn": "right"}
    assert judged(text) == {} and len(output.read_text().splitlines()) == 4
    sources = {"kept": sources["kept"]}
    assert judged(problem("return x")) == {"kept": "wrong"}


def test_the_settings_of_the_caller_reach_no_worker(judge):
    import torch

    checks = (
        "assert x.dtype == torch.float32 and not torch.is_grad_enabled(); "
        "assert not torch.backends.cuda.matmul.allow_tf32; return -x"
    )
    torch.set_default_dtype(torch.bfloat16)
    torch.set_float32_matmul_precision("high")
    try:
        assert kinds(judge, problem(checks), [checks], runs=1) == ["right"]
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_float32_matmul_precision("highest")
