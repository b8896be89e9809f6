"""The flags that several commands share. Each one's `dest` is the setting that it sets."""

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernelopt.configs.settings import Settings

_SWITCHES = {
    "playbook": "leave out the built-in rules and kernels, so that only --llm and memory propose patches",
    "ncu": "profile without Nsight Compute",
    "memory": "neither use nor add to what earlier runs learned",
    "meltdown": "let the planner repeat its ideas, instead of banning those that keep coming back",
    "beam": "keep only the best candidate between rounds",
}


def add_model_options(parser: argparse.ArgumentParser, *, model: bool = True) -> None:
    """Which model, on what inputs, at what precision. `model=False` leaves out `--model` itself."""
    add = parser.add_argument_group("model").add_argument
    if model:
        add(
            "--model",
            help="a torchvision name, FILE.py, timm:NAME, hf:NAME, module:factory or kernel:FILE.py",
        )
    add("--batch-size", type=int, metavar="N", help="default: 1, or what the model's file says")
    add("--dtype", choices=["float32", "float16", "bfloat16"], help="cast the weights and inputs")
    add("--autocast", choices=["float16", "bfloat16"], help="run under torch.autocast")
    add(
        "--precision",
        choices=["same", "tf32", "bf16"],
        help="arithmetic allowed to the result and the baselines alike (default: same)",
    )
    add("--device", choices=["auto", "cpu", "cuda"], help="default: cuda where there is a GPU")
    add("--card", metavar="NAME", help="without a GPU, the card to compile for, such as a100 or sm_89")
    add("--as-built", action="store_true", default=None, help="don't put the model in eval mode")
    add("--seed", type=int, metavar="N", help="seeds random weights and inputs (default: 0)")
    add(
        "--weights",
        metavar="FILE",
        help="a state dict, a save_pretrained folder, `pretrained`, or a torchvision weights name",
    )
    add("--inputs", metavar="FILE", help="example inputs: .pt, .safetensors, .npy or .npz")
    add("--config", metavar="FILE", help="settings in YAML, TOML or JSON; flags win over it")


def add_run_options(parser: argparse.ArgumentParser, *, model: bool = True) -> None:
    """Every flag of a run but `--resume`, the model's included."""
    add_model_options(parser, model=model)
    _add_search_options(parser)
    _add_llm_options(parser)
    add = parser.add_argument_group("switches").add_argument
    for name, effect in _SWITCHES.items():
        add(f"--no-{name}", dest=f"use.{name}", action="store_false", default=None, help=effect)
    add(
        "--max-autotune",
        action=argparse.BooleanOptionalAction,
        help="time torch.compile's max-autotune modes as baselines (default: unless --effort quick)",
    )


def _add_search_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("search").add_argument
    add("--out", metavar="DIR", help="the folder for results (default: under runs/)")
    add("--effort", choices=["quick", "standard", "deep"], help="how much to try (default: standard)")
    add("--preset", choices=["paper"], help="the method of the KernelOPT paper; it needs --llm")
    add("--budget", dest="budget_s", metavar="TIME", help="stop searching after this long, such as 10m")
    add("--patches", metavar="KINDS", help="some of kernel,graph,dispatch (default: all)")
    add("--rules", metavar="NAMES", help="use only these built-in rules, such as matmul,attention")
    add(
        "--keep-vendor-calls",
        action="store_true",
        default=None,
        help="never replace cuBLAS, cuDNN or attention",
    )
    add(
        "--generate",
        action="store_true",
        default=None,
        help="optimize an hf: model's generate(); --shapes may set batch and context",
    )
    add(
        "--shapes",
        nargs="+",
        action="extend",
        metavar="NAME=N,N",
        help="the sizes that the bundle must serve, such as batch=1,8,32 seq=128,512",
    )
    add("--workers", dest="workers.count", type=int, metavar="N", help="worker processes")
    add("--sandbox", dest="workers.sandbox", choices=["auto", "on", "off"], help="run workers in bubblewrap")
    add(
        "--memory",
        dest="memory.path",
        metavar="FILE",
        help="the SQLite file in which runs keep what they learn",
    )


def _add_llm_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("LLM").add_argument
    add("--llm", dest="llm.model", metavar="MODEL", help="a model's name, or `handoff` (default: no LLM)")
    add("--base-url", dest="llm.base_url", metavar="URL", help="an OpenAI-compatible endpoint")
    add(
        "--reasoning-effort", dest="llm.reasoning_effort", metavar="LEVEL", help="such as low, medium or high"
    )
    add("--prompts", dest="llm.prompts", metavar="DIR", help="templates that replace the built-in ones")
    add("--replay", dest="llm.replay", metavar="RUN_DIR", help="answer from an earlier run's replies")
    add(
        "--max-tokens",
        dest="llm.max_tokens",
        metavar="N",
        help="stop searching after this many, such as 200k",
    )
    add("--max-cost", dest="llm.max_cost_usd", type=float, metavar="USD", help="stop searching at this cost")


def given_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    """The settings that stand on the command line, by dotted key."""
    from kernelopt.configs.layers import known_keys

    values = vars(arguments)
    return {key: values[key] for key in known_keys() if values.get(key) is not None and key != "format"}


def require_author(settings: "Settings") -> None:
    from kernelopt.errors import InputError

    llm = settings.llm
    if settings.preset == "paper" and not (settings.use.playbook or llm.model or llm.roles or llm.replay):
        raise InputError(
            "--preset paper has no playbook, so it needs an LLM. Add --llm MODEL or --llm handoff."
        )


def settings_from(arguments: argparse.Namespace) -> "Settings":
    """The settings that the flags, the config file and the presets add up to. Also loads `.env`."""
    from kernelopt.configs.files import load_env
    from kernelopt.configs.layers import resolve

    load_env()
    return resolve(given_flags(arguments), getattr(arguments, "config", None))
