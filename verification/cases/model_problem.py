"""A whole model, with the domain of each input read from the values it was given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from kernelopt.records.subject import Subject
from kernelopt.runtime.generation.state import State
from kernelopt.tools.baselines import DEFAULT, baseline
from kernelopt.tools.device.gpu_lock import give_way
from kernelopt.tools.workload import Built, build, build_class
from kernelopt.tools.workload.examples import map_tensors, tensors_in
from kernelopt.verification.accuracy.handover import named_tensors
from kernelopt.verification.accuracy.numerics import CONVOLUTIONS, Float64, has_softmax, widened
from kernelopt.verification.cases import weights
from kernelopt.verification.cases.attributes import Attributes, places
from kernelopt.verification.cases.draws import (
    Domain,
    fill,
    generator_for,
    scale_of,
    span,
    summed_dims,
    unbalance,
    unexpanded,
)
from kernelopt.verification.cases.guards import Guarded
from kernelopt.verification.cases.masks import draw_mask
from kernelopt.verification.cases.problem import Problem
from kernelopt.verification.cases.trials import Survey, Trial

# Larger given inputs are built again when needed, instead of being kept.
KEPT_BYTES = 1 << 28
_WEIGHT_GROUPS = 3
# These stop the GPU with an assertion on anything but probabilities.
_PROBABILITIES = {"binary_cross_entropy", "multinomial", "bernoulli"}


@dataclass(frozen=True)
class Form:
    """What a candidate may rightly assume of an input."""

    # Indices, masks, labels and distributions come only from the model's own source.
    fixed: bool
    scale: float = 1.0
    triangular: int = 0
    symmetric: bool = False


def form_of(tensor: Tensor) -> Form:
    if not tensor.is_floating_point() or not tensor.numel():
        return Form(fixed=True)
    flat = span(tensor)
    spread = flat[:: len(flat) // 4096 | 1]
    if not spread.isfinite().all() or (len(spread) >= 4 and len(spread.unique()) == 2):
        return Form(fixed=True)
    if tensor.ndim and tensor.shape[-1] > 1 and spread.min() >= 0:
        rows = tensor[(0,) * (tensor.ndim - 2)][:8] if tensor.ndim > 1 else tensor
        if ((rows.double().sum(-1) - 1).abs() < 8 * torch.finfo(tensor.dtype).eps).all():
            return Form(fixed=True)
    scale = scale_of(tensor) or 1.0
    if tensor.ndim < 2 or tensor.shape[-1] != tensor.shape[-2] or tensor.shape[-1] < 3:
        return Form(fixed=False, scale=scale)
    corner = tensor[(0,) * (tensor.ndim - 2)][:64, :64]
    if corner.min() == corner.max():
        return Form(fixed=False, scale=scale)
    lower, upper = torch.equal(corner, corner.tril()), torch.equal(corner, corner.triu())
    if lower and upper:
        return Form(fixed=True)
    return Form(False, scale, triangular=upper - lower, symmetric=torch.equal(corner, corner.T))


def _without_choice(outputs: tuple[Tensor, Tensor], state: State) -> dict[str, Tensor]:
    """Rounding decides between close logits, so a step's token is held to that step's own."""
    logits, chosen = outputs
    best = logits.gather(1, chosen[:, None])[:, 0] == logits.amax(1)
    fed = state.tokens[:, 0] == chosen
    state.tokens.zero_()
    return {"logits": logits, "the token has the best logit": best, "the token is fed next": fed}


class ModelProblem(Problem):
    """With `rebuilds`, new weights come from building the model under another seed, as a `ModelNew` needs."""

    def __init__(
        self, subject: Subject, built: Built, survey: Survey, *, guarded: bool = False, rebuilds: bool = False
    ) -> None:
        self.subject, self.device, self.survey, self.rebuilds = subject, subject.device, survey, rebuilds
        self.model, self._source, self._rewind = built.model, built.draw, built.rewind
        self.inputs = tensors_in((built.args, built.kwargs))
        self._nesting = map_tensors(lambda _: torch.empty(0), (built.args, built.kwargs))
        self.activations = list(range(len(self.inputs)))
        self.forms = {at: form_of(self.inputs[at]) for at in self.activations}
        self.forms |= dict.fromkeys(survey.switches, Form(fixed=True))
        self.restrict(survey.ops)
        self.is_random = any(finding.startswith("random") for finding in survey.proves_nothing)
        self.ignores_state = False
        small = sum(self.inputs[at].nbytes for at in self.activations) <= KEPT_BYTES
        # Building a step again would take a second copy of its weights too.
        self._given = [tensor.clone() for tensor in self.inputs] if small or subject.is_step else []
        self._untouched = not guarded
        self.guards = []
        for at in self.activations if guarded else []:
            self.guards.append(Guarded(self.inputs[at], self.inputs[at].device, f"input {at}"))
            self.inputs[at] = self.guards[-1].tensor
        self._holds: tuple[int | None, bool] = (None, False)
        self.uneven_weights = True
        self._compiled: tuple[nn.Module, Any] | None = None
        # A `ModelNew`, once the runner has built it, and its name for each of the model's tensors.
        self.twin: tuple[nn.Module, dict[str, str]] | None = None
        self.remember()

    def restrict(self, ops: list[str]) -> None:
        """Takes in which ATen ops the model runs."""
        self.has_convolution = any(op in CONVOLUTIONS for op in ops)
        # The check after timing has no survey.
        self.has_softmax = has_softmax(ops) or not ops
        if _PROBABILITIES.intersection(ops):
            self.forms = dict.fromkeys(self.forms, Form(fixed=True))

    def _nested(self, inputs: list[Any]) -> Any:
        each = iter(inputs)
        return map_tensors(lambda _: next(each), self._nesting)

    def call(self, model: Any) -> Any:
        return self._calls(model, self.inputs)

    def _results(self, model: Any, inputs: list[Any]) -> Any:
        """The outputs, with the tensors that the call put into its arguments, as into a growing cache."""
        args, kwargs = self._nested(inputs)
        outputs = model(*args, **kwargs)
        if self.subject.is_step:
            return _without_choice(outputs, args[0])
        given = set(map(id, inputs))
        stored = (
            [each for each in tensors_in((args, kwargs)) if id(each) not in given] if self._rewind else []
        )
        return (outputs, {"stored in its arguments": stored}) if stored else outputs

    def reference(self) -> Any:
        return self.call(self.model)

    def _calls(self, model: Any, inputs: list[Any]) -> Any:
        """The results of a trial's last call."""
        if self.trial and self.trial.again:
            self._results(model, inputs)
            free = {id(tensor) for tensor in self.floats()}
            inputs = [
                (span(each) * 0.5).as_strided(each.shape, each.stride()) if id(own) in free else each
                for each, own in zip(inputs, self.inputs, strict=True)
            ]
        return self._results(model, inputs)

    def _give_way(self) -> None:
        """A trial on all layers takes seconds, for which no timing should wait.

        This waits for every stream, so within a call it would hide a side stream that is late.
        """
        if self.subject.is_step:
            give_way()

    def observe(self, call: Callable[[], Any], seed: int) -> dict[str, Tensor]:
        self._give_way()
        return self._attributes.apart(super().observe(call, seed))

    def compiled(self) -> Any:
        if self._compiled is None or self._compiled[0] is not self.model:
            self._compiled = self.model, baseline(self.model, DEFAULT)
        return self.call(self._compiled[1])

    def weight_groups(self) -> list[list[Tensor]]:
        own = (self.twin[0] if self.twin else self.model).parameters()
        tensors: list[Tensor] = [tensor for tensor in own if tensor.is_floating_point() and tensor.numel()]
        return [tensors[at::_WEIGHT_GROUPS] for at in range(min(len(tensors), _WEIGHT_GROUPS))]

    def floats(self) -> list[Tensor]:
        forms = self.forms.items()
        return [
            self.inputs[at] for at, form in forms if not (form.fixed or form.triangular or form.symmetric)
        ]

    def watched(self) -> dict[str, Tensor]:
        state = weights.state_of(self.twin[0] if self.twin else self.model)
        if self.twin:
            ours = weights.state_of(self.model)
            pairs = [(name, state[theirs]) for name, theirs in self.twin[1].items() if theirs in state]
            state = {
                name: t.reshape(ours[name].shape) if t.numel() == ours[name].numel() else t
                for name, t in pairs
            }
        return self._named(self.inputs, {} if self.ignores_state else state)

    def _named(self, inputs: list[Any], state: dict[str, Tensor]) -> dict[str, Tensor]:
        return {f"input {at}": inputs[at] for at in self.activations} | {
            f"`{key}`": state[key] for key in state
        }

    def in_float64(self, inputs: list[Any]) -> dict[str, Tensor]:
        self._give_way()
        self._attributes.restore()
        state = weights.state_of(self.model)
        kinds = (t.dtype for t in (*self.floats(), *state.values()) if t.is_floating_point())
        narrow = next(kinds, torch.float32)
        # A language model would not fit in float64, so there each op widens the weights that it reads.
        whole = dict(self.model.named_parameters()) if self.subject.is_step else {}
        wide = {
            name: t if name in whole else widened(t) if t.dtype != torch.float64 else t.clone()
            for name, t in state.items()
        }
        with Float64(narrow):
            outputs = self._calls(
                lambda *args, **kwargs: torch.func.functional_call(self.model, wide, args, kwargs), inputs
            )
        return self._attributes.apart(named_tensors(outputs)) | self._named(inputs, wide)

    def _masks(self, trial: Trial) -> tuple[list[int], list[str]]:
        """The inputs and the buffers that a trial draws masks into. Given weights keep their buffers."""
        if not trial.masking:
            return [], []
        inputs = self.survey.left_masks if trial.style == "left-padded" else self.survey.masks
        return inputs, [] if trial.weights is None else self.survey.mask_buffers

    def mask_buffers(self, names: list[str], trial: Trial) -> None:
        """Until the next trial is loaded. A `ModelNew` gets the masks in its counterparts."""
        for at, name in enumerate(names, len(self.inputs)):
            mask = self.model.get_buffer(name).clone(memory_format=torch.contiguous_format)
            draw_mask(mask, trial, at, additive=False)
            if self.twin and name not in self.twin[1]:
                continue
            model, own = (self.twin[0], self.twin[1][name]) if self.twin else (self.model, name)
            owner, _, leaf = own.rpartition(".")
            target = getattr(model.get_submodule(owner), leaf)
            target.copy_(mask.reshape(target.shape))

    def draw(self, trial: Trial) -> bool:
        if trial.again and not self.survey.has_history:
            return False
        uneven = trial.style == "uneven"
        if (uneven and not self.floats()) or (trial.masking and not any(self._masks(trial))):
            return False
        if self._rewind:
            self._rewind()
        if (trial.weights, uneven) != self._holds:
            self._holds = (trial.weights, uneven)
            self._reweigh(trial, self._uneven_pair() if uneven else None)
        self.restore()
        self.mask_buffers(self._masks(trial)[1], trial)
        self._draw_inputs(trial)
        if uneven and (pair := self._uneven_pair()):
            right, (left_dim, right_dim) = pair
            unbalance(self.floats()[0], left_dim, up=True)
            if isinstance(right, Tensor):
                unbalance(right, right_dim, up=False)
        return not uneven or bool(pair)

    def _draw_inputs(self, trial: Trial) -> None:
        if trial.style == "given":
            if not self._untouched:
                rebuilt = None if self._given else build(self.subject)
                self._copy(tensors_in((rebuilt.args, rebuilt.kwargs)) if rebuilt else self._given)
            self._untouched = False
            return
        self._untouched = False
        if trial.from_source or any(form.fixed for form in self.forms.values()):
            self._copy(tensors_in(self._source(trial.seed)))
        for at in self._masks(trial)[0]:
            # A source may put noise in place of a blank tensor.
            if self._given and self.inputs[at].is_floating_point():
                self._copy(self._given[at : at + 1], at)
            draw_mask(self.inputs[at], trial, at, at in self.survey.added_masks)
        for at, form in self.forms.items() if not trial.from_source else ():
            if not form.fixed:
                tensor = self.inputs[at]
                fill(tensor, Domain(form.scale), trial.style, generator_for(tensor.device, trial.seed, at))
                if form.symmetric:
                    tensor.copy_(tensor.tril() + tensor.tril(-1).mT)
                elif form.triangular:
                    tensor.copy_(tensor.triu() if form.triangular > 0 else tensor.tril())

    def _copy(self, tensors: list[Tensor], first: int = 0) -> None:
        for own, drawn in zip(self.inputs[first:], tensors, strict=False):
            # A source may draw its sizes too, and only the given ones are under test.
            if drawn.shape == own.shape:
                target = unexpanded(own)
                target.copy_(drawn[tuple(map(slice, target.shape))])

    def _uneven_pair(self) -> tuple[Tensor | str, tuple[int, int]] | None:
        """Another input, or the name of a weight, that the first input may be multiplied with."""
        left, *others = self.floats()
        for other in others:
            if dims := summed_dims(left, other, is_weight=False):
                return other, dims
        for name, weight in self.model.named_parameters() if self.uneven_weights else ():
            layer = self.model.get_submodule(name.rpartition(".")[0])
            if dims := summed_dims(left, weight, True, getattr(layer, "transposed", False) is True):
                return name, dims
        return None

    def _reweigh(self, trial: Trial, pair: tuple[Tensor | str, tuple[int, int]] | None) -> None:
        assert trial.weights is not None, "trials on the given weights come first"
        seeded = self.subject.model_copy(update={"seed": trial.weights})
        self.restore()
        if self.rebuilds:
            self.model = build_class(seeded, self.subject.model, "Model")
        self.rebuild_twin(seeded)
        changed = weights.redraw(self.model, trial.weights, self.survey.norm_scales, self.rebuilds)
        ours = weights.state_of(self.model)
        if pair and isinstance(pair[0], str):
            unbalance(ours[pair[0]], pair[1][1], up=False)
            changed.append(pair[0])
        if self.twin:
            theirs = weights.state_of(self.twin[0])
            for name in set(changed) & self.twin[1].keys():
                target = theirs[self.twin[1][name]]
                target.copy_(ours[name].reshape(target.shape))
        self.remember()

    def rebuild_twin(self, subject: Subject) -> None:
        """For the process that runs a `ModelNew`."""

    def remember(self) -> None:
        """Keeps what a call may change, such as running statistics, so that each trial starts alike."""
        model, names = self.model, weights.movable(self.model) + self.survey.written_parameters
        attributes: list[str] | None = self.survey.attributes
        if self.twin:
            model, pairs = self.twin
            names = [pairs[name] for name in names if name in pairs]
            # Its other attributes stay, or a cache in them would never be caught with a stale result.
            attributes = [pairs.get(name, name) for name in self.survey.attributes]
            if self.survey.stateful and not places(model).keys() >= set(attributes):
                # It keeps that state under names of its own.
                attributes = None
        self._attributes = Attributes(model, attributes)
        self._saved = model, weights.snapshot(model, names)

    def restore(self) -> None:
        self._attributes.restore()
        weights.restore(*self._saved)


class TwinProblem(ModelProblem):
    """The model beside a `ModelNew`, which gets its weights by being built under the same seed."""

    def __init__(self, subject: Subject, built: Built, survey: Survey, file: str, *, guarded: bool) -> None:
        super().__init__(subject, built, survey, guarded=guarded, rebuilds=True)
        self.file = file
        self.rebuild_twin(subject)
        self.remember()
        assert self.twin is not None
        twin, pairs = self.twin
        self.unmatched = [name for name, _ in self.model.named_parameters() if name not in pairs]
        own = {name: t for name, t in weights.state_of(twin).items() if name not in pairs.values()}
        self.keeps_tensors = bool(own)
        matrices = {name: tensor for name, tensor in own.items() if tensor.ndim > 1}
        self.uneven_weights = not (self.unmatched or (matrices and self._change_with_the_seed(matrices)))

    def _change_with_the_seed(self, own: dict[str, Tensor]) -> bool:
        """What is made from the weights does. Scratch, masks and tables don't."""
        reseeded = self.subject.model_copy(update={"seed": self.subject.seed + 1})
        other = weights.state_of(build_class(reseeded, self.file))
        return not all(name in other and torch.equal(other[name], own[name]) for name in own)

    def rebuild_twin(self, subject: Subject) -> None:
        twin = build_class(subject, self.file)
        self.twin = twin, weights.counterparts(self.model, twin)
