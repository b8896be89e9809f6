"""Worker jobs that look at the whole model: its graphs, and its speed with a set of patches."""

import torch

from kernelopt.compat.tensors import tree_leaves
from kernelopt.records.base import Record
from kernelopt.records.bundle import Call, Identity
from kernelopt.records.patch import Patch
from kernelopt.records.roles import Capture
from kernelopt.records.search import Measurement
from kernelopt.records.subject import Device, Subject
from kernelopt.runtime.backend import Stitched, stitch
from kernelopt.runtime.calls import describe_call, device_name, flatten, identity, torch_version
from kernelopt.runtime.compile.trace import trace_model
from kernelopt.runtime.examples import recipe_of
from kernelopt.tools.device.ceilings import describe
from kernelopt.tools.inductor.blocks import timed_blocks
from kernelopt.tools.inductor.capture import blocks_of
from kernelopt.tools.workload import Built, build, call_eagerly, running, tf32_flags


class Signature(Record):
    """What a bundle must know of its model and machine."""

    model: Identity
    call: Call
    card: str
    torch: str


def _signature(subject: Subject, built: Built) -> Signature:
    call = describe_call(built.model, *flatten(built.args, built.kwargs))
    call = call.model_copy(update={"recipe": recipe_of(built.args, built.kwargs)})
    return Signature(
        model=identity(built.model), call=call, card=device_name(subject.device), torch=torch_version()
    )


def signature_of(subject: Subject) -> Signature:
    with running(subject):
        return _signature(subject, build(subject))


def card_here(device: Device) -> str | None:
    return device_name(device) if device == "cpu" or torch.cuda.is_available() else None


def _called(subject: Subject) -> tuple[Built, Signature, int]:
    """The model after one eager call, its signature before that, and the most device memory that it took."""
    on_gpu = subject.device == "cuda"
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    built = build(subject)
    # A first call may fill a buffer, and users load a bundle on a model that has had none.
    signature = _signature(subject, built)
    call_eagerly(subject, built)
    if built.rewind:
        built.rewind()
    return built, signature, torch.cuda.max_memory_allocated() if on_gpu else 0


def footprint(subject: Subject) -> tuple[int, bool]:
    """The most device memory that an eager call takes, and whether the model has weights."""
    with running(subject):
        built, _, peak_bytes = _called(subject)
    # To Dynamo, a tensor that is a plain attribute is a weight too.
    model = built.model
    kept = [*model.parameters(), *model.buffers(), *tree_leaves(list(map(vars, model.modules())))]
    return peak_bytes, any(isinstance(value, torch.Tensor) for value in kept)


def step_footprint(subject: Subject) -> tuple[int, int]:
    """The same for a step of generation, and how much of it is weights."""
    with running(subject):
        built, _, peak_bytes = _called(subject)
    return peak_bytes, min(peak_bytes, sum(weight.nbytes for weight in built.model.parameters()))


def first_look(subject: Subject) -> tuple[Capture, Signature]:
    """Both from one build, since a second job would queue for the model's memory again."""
    with running(subject):
        built, signature, peak_bytes = _called(subject)
        graphs = trace_model(built.model, built.args, built.kwargs)
        eager_ms = built.latency_ms(built.model, subject.device)
    matmul, cudnn = tf32_flags(subject)
    capture = Capture(
        machine=describe(subject.device, subject.card),
        graphs=graphs,
        eager_ms=eager_ms,
        peak_bytes=peak_bytes,
        matmul_tf32=matmul,
        cudnn_tf32=cudnn,
    )
    return capture, signature


def _in_loop_ms(built: Built, stitched: Stitched, device: Device) -> float | None:
    """A step as `generate` takes it: back to back, and without guards that would outlast its kernels."""
    runs = stitched.backend.runs = []
    built.call(stitched)
    stitched.backend.runs = None
    if len(runs) != 1:
        return None
    compiled, inputs, _ = runs[0]
    return built.step_ms(lambda: compiled(*inputs), device)


def measure(subject: Subject, patches: list[Patch]) -> Measurement:
    """Compile the model with the patches, through the backend that users get, and time it."""
    machine = describe(subject.device, subject.card)
    matmul, cudnn = tf32_flags(subject)
    with running(subject):
        built = build(subject)
        stitched = stitch(built.model, patches)
        in_loop = subject.is_step and _in_loop_ms(built, stitched, subject.device)
        latency_ms = in_loop or built.latency_ms(stitched, subject.device)
        kernels = built.kernel_times(stitched, subject.device)
    blocks = timed_blocks(
        blocks_of(stitched, built.model),
        kernels,
        machine,
        matmul_tf32=matmul,
        cudnn_tf32=cudnn,
        patches=patches,
    )
    busy_ms = sum(kernel.duration_us for kernel in kernels) / 1e3 if subject.device == "cuda" else None
    return Measurement(
        latency_ms=latency_ms,
        busy_ms=busy_ms,
        applied=sorted(stitched.applied),
        blocks=blocks,
        kernels=kernels,
    )
