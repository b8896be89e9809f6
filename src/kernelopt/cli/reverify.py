"""Verifies a bundle again on this card and torch version."""

import argparse

from kernelopt.cli.output import emit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="a bundle's folder, or the run folder that holds it")
    parser.add_argument("--model", metavar="NAME|FILE.py", help="the bundle's model, if it has moved")
    parser.add_argument("--weights", metavar="FILE", help="the model's weights, if they have moved")
    parser.add_argument("--inputs", metavar="FILE", help="the example inputs, if they have moved")


def main(arguments: argparse.Namespace) -> int:
    from kernelopt.cli.summary import gate_lines
    from kernelopt.configs.files import load_env
    from kernelopt.configs.layers import resolve
    from kernelopt.graph.reverify import reverify
    from kernelopt.runtime.bundle import read_bundle

    load_env()
    settings = resolve({key: getattr(arguments, key) for key in ("model", "weights", "inputs")})
    was_unsound = read_bundle(arguments.bundle).manifest.unsound_compile
    verdicts = reverify(arguments.bundle, settings)
    noted = not was_unsound and read_bundle(arguments.bundle).manifest.unsound_compile
    accepted = all(verdict.accepted for verdict in verdicts)
    gates = [gate for verdict in verdicts for gate in verdict.gates]
    heading = (
        "Verified: the bundle now loads here."
        if accepted
        else f"Rejected here{'' if noted else ', and left as it was'}. Optimize the model on this machine."
    )
    if noted:
        heading += " The bundle now records that torch.compile is unsound here, so other calls run eagerly."
    data = {"accepted": accepted, "gates": [gate.model_dump(mode="json") for gate in gates]}
    emit(arguments, data, "\n".join([heading, *gate_lines(gates)]))
    return 0 if accepted else 1
