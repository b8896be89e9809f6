import json

import pytest

from kernelopt.cli.main import main
from kernelopt.cli.summary import summary
from kernelopt.report import write_batch_report, write_run_report
from kernelopt.report.page import figure
from kernelopt.report.roofline import roofline
from kernelopt.report.run import SHOWN_BLOCKS, bars_after, bars_before, headline, plotted_blocks, tree_rows


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        ({}, "1.50× faster than torch.compile (reduce-overhead), the fastest baseline"),
        ({"latency_ms": {"eager": 1.2, "compile": 2, "optimized": 1}}, "1.20× faster than eager"),
        (
            {"latency_ms": {"eager": 0.9, "compile": 2, "optimized": 1}},
            "No gain over the fastest baseline. Use eager",
        ),
        ({"status": "unchanged", "recommended": "default"}, "Use torch.compile (default)"),
        ({"status": "failed"}, "The run failed"),
    ],
)
def test_the_headline_compares_with_the_fastest_baseline(run_result, changes, text):
    assert text in headline(run_result(**changes)).text


def test_calls_back_to_back_and_peak_memory_stand_beside_single_calls(run_result, tmp_path):
    result = run_result(
        subject={"model": "m", "device": "cuda"},
        latency_ms={"eager": 4, "compile": 2, "compile_best": 1.5, "optimized": 1},
        baselines_ms={"eager": 4, "default": 2, "reduce-overhead": 1.5, "default+freezing": 1.6},
        back_to_back_ms={"optimized": 0.8, "default": 1.8, "reduce-overhead": 1.2, "default+freezing": 0.72},
        peak_bytes={"optimized": 300 << 20, "eager": 100 << 20, "reduce-overhead": 2000 << 20},
    )
    lines = [" ".join(line.split()) for line in summary(result).splitlines()]
    at = lines.index("one call back to back peak memory")
    assert lines[at + 1 : at + 6] == [
        "eager 4.000 ms 4.00x 100 MiB",
        "torch.compile 2.000 ms 2.00x 1.800 ms 2.25x",
        "its best mode, reduce-overhead 1.500 ms 1.50x 1.200 ms 1.50x 2,000 MiB",
        "best back to back, default+freezing 1.600 ms 1.60x 0.720 ms 0.90x",
        "KernelOPT 1.000 ms 0.800 ms 300 MiB",
    ]
    page = write_run_report(result, tmp_path).read_text()
    assert all(text in page for text in ("0.90×", figure(0.72, "ms"), figure(2000, "MiB")))


def test_no_time_is_shown_twice(run_result, tmp_path):
    times = {"eager": 6, "compile": 2, "compile_best": 2, "optimized": 1}
    result = run_result(latency_ms=times, best_mode="default", back_to_back_ms={"optimized": 1, "default": 2})
    assert summary(result).count("2.000 ms") == 1
    assert "back to back" not in write_run_report(result, tmp_path).read_text()


def test_figures_keep_three_digits():
    values = (0.52461, 12.345, 1234.6, 3.2e-7, 0, float("inf"))
    assert list(map(figure, values)) == ["0.525", "12.3", "1,235", "3.2e-07", "0", "inf"]


def test_a_long_list_of_blocks_keeps_its_total(run_result):
    kernels = [{"name": f"k{time}", "duration_us": time} for time in range(1, 41)]
    bars = bars_before(run_result(kernels_before=kernels))
    assert (len(bars), bars[0].name, sum(bar.time_us for bar in bars)) == (SHOWN_BLOCKS + 1, "k40", 820)


def test_the_result_has_floors_and_modules_too(run_result, tmp_path):
    def call(patch, module, floor_us):
        symbol = f"torch.ops.kernelopt.patch_{patch}.default"
        tensor = {"shape": [8, 4], "stride": [4, 1], "dtype": "float32"}
        named = {"id": module, "symbol": symbol, "fingerprint": patch, "modules": [module], "code": ""}
        return named | {
            "kind": "EXTERN_LIBRARY",
            "floor_us": floor_us,
            "arguments": [{"name": "x", "tensor": tensor}],
        }

    words = {"kind": "graph", "author": "", "description": "", "family": "fused"}
    result = run_result(
        patches=[
            words | {"id": "a", "source": "def product(): ..."},
            words | {"id": "b", "source": "def first(): ...\ndef second(): ..."},
        ],
        blocks_after=[call("a", "layers.0.mlp", 2), call("a", "layers.1.mlp", 2), call("b", "<head>", 3)],
        kernels_after=[{"name": name, "duration_us": 9} for name in ("product", "first", "second")],
    )
    assert [(bar.place, bar.floor_us) for bar in bars_after(result)] == [
        ("layers.*.mlp [8, 4]", 4),
        *[("<head> [8, 4]", None)] * 2,
    ]
    page = write_run_report(result, tmp_path).read_text(encoding="utf-8")
    assert "Before: a floor of 10" in page and "After: a floor of 7" in page
    assert "[8, 4] patch fused" in page and "&lt;head&gt;" in page and "<head> " not in page


@pytest.mark.parametrize("preset", [None, "paper"])
def test_only_the_papers_preset_shows_its_rule(run_result, tmp_path, preset):
    gate = {"index": 2, "name": "gate", "status": "passed", "reason": "", "plain": "failed"}
    page = write_run_report(run_result(gates=[gate], settings={"preset": preset}), tmp_path)
    assert ("plain rule" in page.read_text(encoding="utf-8")) == bool(preset)


def test_candidates_stand_under_their_parents(run_result):
    assert [lines + node.id for lines, node in tree_rows(run_result().tree)] == [
        "a",
        "├─ b",
        "│  └─ d",
        "└─ c",
    ]


def test_the_roofline_places_blocks_and_the_ridge(run_result):
    result = run_result()
    plot = roofline(result.blocks, result.machine)
    assert (plot.points[0].intensity, plot.points[0].tflops) == (10, 1)
    assert plot.roofs[0].corners[1] == (100, 100)
    assert plot.x.start < plot.x.at(10) < plot.x.at(100) < plot.x.end
    assert plot.y.start > plot.y.at(1) > plot.y.at(100) > plot.y.end
    assert roofline([result.blocks[0].model_copy(update={"flops": 0})], result.machine) is None


def test_vendor_calls_are_plotted_together(run_result):
    vendor = {
        "kind": "EXTERN_LIBRARY",
        "symbol": "extern_kernels.mm",
        "code": "",
        "flops": 7,
        "bytes_moved": 2,
    }
    blocks = [*run_result().blocks, vendor | {"id": "v1"}, vendor | {"id": "v2"}]
    together, generated = plotted_blocks(run_result(blocks=blocks, subject={"model": "m", "device": "cuda"}))
    assert (together.flops, together.bytes_moved, together.time_us, generated.time_us) == (14, 4, 60, 40)


def test_a_batch_links_only_to_reports_inside_it(batch_summary, run_result, tmp_path):
    write_run_report(run_result(), tmp_path / "outside")
    page = write_batch_report(batch_summary(folder="../outside"), tmp_path / "batch")
    assert "<a " not in page.read_text(encoding="utf-8")


def test_the_command_reports_on_runs_and_batches(run_result, batch_summary, tmp_path, capsys):
    for name, record, words in (
        ("result", run_result("é"), "Gates"),
        ("summary", batch_summary(), "Problems"),
    ):
        (tmp_path / f"{name}.json").write_text(record.model_dump_json(), encoding="utf-8")
        assert main(["report", str(tmp_path), "--json"]) == 0
        assert json.loads(capsys.readouterr().out) == {"report": str(tmp_path / "report.html")}
        assert f"<h2>{words}</h2>" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "has no result.json"),
        ('{"format": 9}', "Upgrade"),
        ('{"format": 1}', "damaged at status"),
        ("[", "damaged"),
    ],
)
def test_the_command_refuses_what_it_cannot_read(tmp_path, capsys, content, message):
    if content:
        (tmp_path / "result.json").write_text(content)
    assert main(["report", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "report.html").exists()
