"""Compiles a bundle on this machine, and saves the result in it. The bundle's code runs in this process."""

import argparse

from kernelopt.cli import reverify
from kernelopt.cli.output import emit
from kernelopt.errors import InputError

add_arguments = reverify.add_arguments


def main(arguments: argparse.Namespace) -> int:
    from kernelopt.configs.files import load_env
    from kernelopt.configs.layers import resolve
    from kernelopt.graph.reverify import subject_here
    from kernelopt.runtime.bundle import read_bundle
    from kernelopt.runtime.loader import load_bundle
    from kernelopt.runtime.warmup import warmup
    from kernelopt.tools.workload import prefetch, running
    from kernelopt.tools.workload.builder import build_root

    load_env()
    settings = resolve({key: getattr(arguments, key) for key in ("model", "weights", "inputs")})
    bundle = read_bundle(arguments.bundle)
    if not bundle.manifest.covers:
        raise InputError(f"{bundle.path} covers no call, so there is nothing to compile.")
    subject = subject_here(bundle.manifest.covers[0], settings)
    prefetch(subject)
    with running(subject):
        (file,) = warmup(load_bundle(build_root(subject), bundle), save=True)
    size = file.stat().st_size
    text = (
        f"Saved {file} ({size / 1e3:,.0f} kB). On this card and torch version, the bundle now starts from it."
    )
    emit(arguments, {"file": str(file), "bytes": size}, text)
    return 0
