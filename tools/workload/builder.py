"""Builds a subject's model and inputs, the same in every process."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from kernelopt.errors import InputError
from kernelopt.records.blocks import KernelProfile
from kernelopt.records.subject import Subject
from kernelopt.runtime.calls import has_attributes, identity
from kernelopt.runtime.entries import Entry, target_of
from kernelopt.runtime.layouts import strided
from kernelopt.tools.workload import passes
from kernelopt.tools.workload.call_tree import Outline, Workload
from kernelopt.tools.workload.examples import map_tensors, redrawn, resized, tensors_in
from kernelopt.tools.workload.modes import running, seeded
from kernelopt.tools.workload.names import source_of
from kernelopt.tools.workload.passes import Rewind
from kernelopt.tools.workload.sources.factories import Factory
from kernelopt.tools.workload.sources.files import ModelFile, instantiate, load_candidate
from kernelopt.tools.workload.sources.huggingface import HuggingFace
from kernelopt.tools.workload.sources.saved import load_weights, read_inputs
from kernelopt.tools.workload.sources.source import Inputs, Source, blamed
from kernelopt.tools.workload.sources.stashed import Stashed

# For the few calls that are made before a step's state is put back.
_SPARE_SLOTS = 8


@dataclass
class Built:
    model: nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # Fresh inputs for a seed, from the model's own source.
    draw: Callable[[int], Inputs]
    # Undoes what a call changed, such as a cache among the arguments. None where nothing needs that.
    rewind: Rewind | None = None

    def call(self, model: Callable[..., Any]) -> Any:
        """One call of the model or a stand-in for it, from the state in which it was built."""
        if self.rewind:
            self.rewind()
        return model(*self.args, **self.kwargs)

    def latency_ms(self, model: Callable[..., Any], device: str) -> float:
        return passes.latency_ms(partial(model, *self.args, **self.kwargs), self.rewind, device)

    def step_ms(self, step: Callable[[], object], device: str) -> float:
        """A step of generation among others. On a GPU, the host prepares one while the last one runs."""
        count = _SPARE_SLOTS if device == "cuda" else 1
        return passes.latency_ms(lambda: [step() for _ in range(count)], self.rewind, device) / count

    def kernel_times(self, model: Callable[..., Any], device: str, calls: int = 3) -> list[KernelProfile]:
        return passes.kernel_times(partial(model, *self.args, **self.kwargs), self.rewind, device, calls)


def _stays_put(source: Source) -> bool:
    """A live model may keep some tensors on the CPU on purpose."""
    return isinstance(source, Stashed) and source.note.device == source.subject.device


def _ready(model: nn.Module, source: Source) -> nn.Module:
    """With its weights and in its mode, but still where a factory's function has its inputs."""
    subject = source.subject
    if subject.weights and not source.named_weights:
        load_weights(model, Path(subject.weights))
    return model if subject.as_built or isinstance(source, Stashed) else model.eval()


def _moved(model: nn.Module, source: Source) -> nn.Module:
    subject = source.subject
    if not _stays_put(source):
        model.to(subject.device)
    if subject.dtype:
        # Unlike `to(dtype)`, these leave complex buffers alone.
        {"float32": model.float, "float16": model.half, "bfloat16": model.bfloat16}[subject.dtype]()
    return model


def _placed(inputs: Any, source: Source, *, copy: bool, strides: bool = False) -> Any:
    """With `strides`, a slice or an expanded tensor keeps its own, for which Dynamo compiles."""
    subject = source.subject
    device = None if _stays_put(source) else subject.device

    def place(tensor: Tensor) -> Tensor:
        dtype = getattr(torch, subject.dtype) if subject.dtype and tensor.is_floating_point() else None
        placed = tensor.detach().to(device=device, dtype=dtype, copy=copy)
        return strided(placed, tensor.stride()) if strides and tensor.layout == torch.strided else placed

    return map_tensors(place, inputs)


def _made(source: Source) -> tuple[nn.Module, Workload | None]:
    home = source.home()
    with seeded(source.subject.seed, source.subject.device), torch.device(home):
        model = source.make()
    if isinstance(source, HuggingFace) and not source.subject.uncached:
        # transformers has loaded and cast it, and has left in float32 what must stay there.
        return model, _workload(model.to(source.subject.device), source)
    workload = _workload(_ready(model, source), source)
    return _moved(model, source), workload


def _workload(model: nn.Module, source: Source) -> Workload | None:
    """A step draws its own states, so the function need not run again for it."""
    with seeded(source.subject.seed, source.subject.device):
        return None if source.subject.is_step else source.workload(model)


def outline_of(subject: Subject) -> Outline | None:
    """A job: the calls of the function that a factory returns with its model, if it does."""
    workload = _made(source_of(subject))[1]
    return workload.outline() if workload else None


def _entered(root: nn.Module, workload: Workload, source: Source) -> Built:
    """One of the workload's calls, with the model in the state that the call met."""
    subject = source.subject
    if subject.call is None:
        shapes = subject.generate or {name: [size] for name, size in subject.sizes.items()}
        subject = workload.outline().subjects(subject, shapes)[0]
    if subject.is_step:
        return stepped(root, subject)
    calls = workload.calls[subject.call or 0 :]
    if not calls or calls[0].entry != subject.entry:
        raise InputError(
            f"The function of {subject.model} no longer makes its recorded call of `{subject.entry}`. "
            "It must make the same calls each time."
        )
    call, before = calls[0], identity(root)
    given = call.args, call.kwargs
    (args, kwargs), state = _placed((given, call.state), source, copy=True, strides=True)
    for path, attributes in state.items():
        vars(root.get_submodule(path)).update(attributes)
    model = Entry(root, call.entry, before)

    def draw(seed: int) -> Inputs:
        with seeded(seed, subject.device), torch.device(subject.device):
            drawn: Inputs = redrawn(_placed(given, source, copy=False))
        return drawn

    return Built(model, args, kwargs, draw, _rewind(subject, model, (args, kwargs)))


def build_root(subject: Subject) -> nn.Module:
    """The model that users load a bundle on, of which a step is one entry."""
    return _made(source_of(subject))[0]


def generator_in(root: nn.Module, subject: Subject) -> Any:
    """The module whose `generate` a step serves."""
    return root.get_submodule(subject.entry.rpartition(".")[0])


def stepped(root: nn.Module, subject: Subject) -> Built:
    from kernelopt.runtime.generation.step import Step
    from kernelopt.tools.workload.step_states import States, bucket_from

    step, bucket = Step(root, subject.entry), bucket_from(subject.sizes)
    with seeded(subject.seed, subject.device), running(subject):
        states = States(step.owner, bucket)
        # An encoder-decoder's prompt goes to its encoder.
        slot = 1 if bucket.source else subject.prompt or 1
        args = (states.at(min(slot, bucket.capacity - _SPARE_SLOTS)),)

    def draw(seed: int) -> Inputs:
        with seeded(seed, subject.device):
            return (states.anywhere(),), {}

    return Built(step, args, {}, draw, _rewind(subject, step, (args, {})))


def _rewind(subject: Subject, model: nn.Module, inputs: Inputs) -> Rewind | None:
    """A workload's call was recorded in one state of the model. A single call is made in any."""
    whole = isinstance(model, Entry)
    if not whole and not any(map(has_attributes, [*inputs[0], *inputs[1].values()])):
        return None
    with seeded(subject.seed, subject.device), running(subject):
        return passes.rewind_for(model, *inputs, whole)


def build(subject: Subject, like: Built | None = None) -> Built:
    """`like` is the same subject at other sizes, whose model serves again unless inputs come with it."""
    source = source_of(subject)
    source.check()
    reused = like and not isinstance(source, Factory | Stashed)
    model, workload = (like.model, None) if like and reused else _made(source)
    if subject.is_step:
        return stepped(model, subject)
    if workload:
        return _entered(model, workload, source)
    if subject.call is not None:
        raise InputError(
            f"This was optimized for a function's calls, so {subject.model} must return (model, run)."
        )
    given = resized(read_inputs(Path(subject.inputs)), source.sizes) if subject.inputs else source.given()

    def draw(seed: int) -> Inputs:
        with seeded(seed, subject.device), torch.device(subject.device):
            drawn = redrawn(_placed(given, source, copy=False)) if given else source.draw(model)
        placed: Inputs = _placed(drawn, source, copy=_kept_by_file(drawn, source))
        return placed

    args, kwargs = _placed(given, source, copy=True) if given else draw(subject.seed)
    return Built(model, args, kwargs, draw, _rewind(subject, model, (args, kwargs)))


def _kept_by_file(inputs: Inputs, source: Source) -> bool:
    """Whether get_inputs() returned the file's own globals, which a gate must not overwrite."""
    if not isinstance(source, ModelFile):
        return False
    kept = [value for name, value in vars(source.module()).items() if not name.startswith("__")]
    return bool({id(tensor) for tensor in tensors_in(kept)} & {id(tensor) for tensor in tensors_in(inputs)})


def build_class(subject: Subject, path: str | Path, name: str = "ModelNew") -> nn.Module:
    """A class from another file, built under the subject's seed with the subject's constructor arguments."""
    source = source_of(subject)
    home = source.home()
    module = load_candidate(subject, Path(path).absolute(), source.sizes)
    with seeded(subject.seed, subject.device), torch.device(home):
        if isinstance(source, ModelFile):
            model = source.make_from(module, name)
        else:
            model = instantiate(module, name, ((), {}))
    return _moved(_ready(model, source), source)


def call_eagerly(subject: Subject, built: Built) -> Any:
    """The model's output on its own inputs. A model that can't give one is bad input."""
    code = getattr(inspect.unwrap(getattr(*target_of(built.model))), "__code__", None)
    shapes = ", ".join(str(list(tensor.shape)) for tensor in tensors_in((built.args, built.kwargs)))
    where = f"{code.co_filename}" if code else type(built.model).__name__
    with (
        running(subject),
        blamed(f"The model fails in eager mode on inputs {shapes} in {where}", Path(where)),
    ):
        output = built.call(built.model)
        if subject.device == "cuda":
            torch.cuda.synchronize()
    if output is None:
        raise InputError("The model's forward returns nothing, so there is no result to verify.")
    return output
