"""`hf:NAME[:Class]`, where NAME is a model type of transformers, a repository on the Hub or a folder."""

import copy
import inspect
import itertools
from pathlib import Path
from typing import Any

import torch
from torch import nn

from kernelopt.errors import InputError
from kernelopt.records.subject import Subject
from kernelopt.tools.workload.buckets import refuse_contexts
from kernelopt.tools.workload.call_tree import Workload
from kernelopt.tools.workload.recorder import record
from kernelopt.tools.workload.sources.hf_inputs import TOKENS, limit_of, main_input, token_ids
from kernelopt.tools.workload.sources.hub import fetch_weights, hub_cache, hub_file
from kernelopt.tools.workload.sources.pretrained import from_state
from kernelopt.tools.workload.sources.saved import read_weights, refuse_misfits
from kernelopt.tools.workload.sources.shards import check_headers, weight_files
from kernelopt.tools.workload.sources.source import PRETRAINED, Inputs, Source, blamed, optional, suggestion

_GENERATION = "generation_config.json"
# transformers' tables of the classes that generate, by whether the model has an encoder.
_GENERATING = {
    False: ["MODEL_FOR_CAUSAL_LM_MAPPING", "MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING"],
    True: ["MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING", "MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING"],
}


def absolute_hf(text: str) -> str:
    place, mark, head = text.partition(":")
    folder = Path(place).expanduser()
    return f"{folder.resolve()}{mark}{head}" if (folder / "config.json").is_file() else text


class HuggingFace(Source):
    def __init__(self, subject: Subject, name: str) -> None:
        super().__init__(subject, name)
        self.place, _, self.head = name.partition(":")
        self.transformers = optional("transformers", "hf")

    @property
    def _is_type(self) -> bool:
        """A model type's default config ships with transformers: `bert` is BERT-base, `gpt2` is GPT-2."""
        return not self.named_weights and self.place in self.transformers.CONFIG_MAPPING

    @property
    def _on_hub(self) -> bool:
        return not self._is_type and not Path(self.place).is_absolute()

    @property
    def _generates(self) -> bool:
        """A step may come from a live model, and be verified again on its folder."""
        return self.subject.generate is not None or self.subject.is_step

    def check(self) -> None:
        self.refuse_named_weights(PRETRAINED)
        if self._generates:
            self._check_generation(self.subject.generate or {})
        elif "context" in self.sizes:
            raise InputError(
                "context is a size of generation. Add --generate, or set seq for a forward pass."
            )
        else:
            self.refuse_other_sizes("batch", "seq", "image")
        if self.named_weights and not self._on_hub:
            weight_files(Path(self.place))

    def _check_generation(self, shapes: dict[str, list[int]]) -> None:
        if self.subject.inputs:
            raise InputError(
                "--generate makes its own prompts. For yours, name a factory that returns (model, run)."
            )
        if unknown := sorted(shapes.keys() - {"batch", "context", "seq"}):
            raise InputError(f"--generate has no size called '{unknown[0]}'. It has: batch, context, seq.")
        with blamed(f"transformers can't build {self.name}"):
            config = self._config()
            self._kind(config)
        limit, prompt = limit_of(config), max(shapes.get("seq", [0]))
        refuse_contexts(self.name, limit, shapes)
        room = max(shapes.get("context", [0])) or limit
        if room and prompt + 2 > room and not config.is_encoder_decoder:
            raise InputError(
                f"A prompt of seq={prompt} leaves no room for new tokens in a context of {room}."
            )

    def _kind(self, config: Any) -> Any:
        library = self.transformers
        if self.head and not hasattr(library, self.head):
            raise InputError(f"transformers has no class {self.head}.")
        kind = getattr(library, self.head or next(iter(config.architectures or []), ""), library.AutoModel)
        if not self._generates:
            return kind
        tables = [getattr(library, name) for name in _GENERATING[bool(config.is_encoder_decoder)]]
        usual = [table[type(config)] for table in tables if type(config) in table and not self.head]
        found = next((each for each in [kind, *usual] if issubclass(each, library.GenerationMixin)), None)
        # BERT has a class that generates, but without `is_decoder` each token sees those after it.
        decodes = config.is_encoder_decoder or getattr(config, "is_decoder", False)
        if found is None or (type(config) in library.MODEL_FOR_MASKED_LM_MAPPING and not decodes):
            raise InputError(
                f"{self.name} doesn't generate: it has no decoder with a language-model head. "
                "Leave out --generate to optimize its forward pass."
            )
        return found

    def _folder(self) -> Path:
        if not self._on_hub:
            return Path(self.place)
        try:
            return hub_file(self.place, "config.json").parent
        except InputError as error:
            near = suggestion(self.place, self.transformers.CONFIG_MAPPING.keys())
            raise InputError(f"{error}{near}") from error

    def prefetch(self) -> None:
        if self._on_hub:
            self._folder()
            if self.named_weights:
                fetch_weights(self.place)

    def readable(self) -> list[Path]:
        if self._is_type or self._on_hub:
            return [hub_cache()] if self._on_hub else []
        # A snapshot in the Hub's cache is a folder of links, which lead out of it.
        folder = Path(self.place)
        weights = weight_files(folder) if self.named_weights else []
        return [folder, folder / "config.json", folder / _GENERATION, *weights]

    def _config(self) -> Any:
        configs = self.transformers.AutoConfig
        if self._is_type:
            return configs.for_model(self.place)
        return configs.from_pretrained(self._folder(), trust_remote_code=False)

    def make(self) -> nn.Module:
        """Through `from_pretrained`, so that the gates see the model that a user loads."""
        self.check()
        dtype = self.subject.dtype or "auto"
        with blamed(f"transformers can't build {self.name}"):
            config = self._config()
            kind = self._kind(config)
            if self.subject.uncached:
                return self._uncached(kind, config)
            if self.named_weights:
                self.prefetch()
                check_headers(self._folder())
                return kind.from_pretrained(self._folder(), dtype=dtype, trust_remote_code=False)
            model = self._with_state(kind, config, dtype)
            if not self._is_type and model.can_generate() and (self._folder() / _GENERATION).is_file():
                model.generation_config = self.transformers.GenerationConfig.from_pretrained(self._folder())
            return model

    def _uncached(self, kind: Any, config: Any) -> nn.Module:
        if hasattr(config, "use_cache"):
            config.use_cache = False
        if self.named_weights:
            return kind.from_pretrained(self._folder(), config=config, dtype=torch.float32)
        return (kind.from_config(config) if hasattr(kind, "from_config") else kind(config)).float()

    def _with_state(self, kind: Any, config: Any, dtype: str) -> Any:
        weights = self.subject.weights
        if self._generates and not weights:
            return self._drawn_on_device(kind, config, dtype)
        with torch.device("meta" if weights else "cpu"):
            own = copy.deepcopy(config)
            drawn = kind.from_config(own, dtype=torch.float32) if hasattr(kind, "from_config") else kind(own)
        if not weights:
            return from_state(type(drawn), config, drawn.state_dict(), dtype)[0]
        model, faults = from_state(
            type(drawn), config, read_weights(Path(weights), drawn.state_dict()), dtype
        )
        refuse_misfits(Path(weights), faults)
        return model

    def _drawn_on_device(self, kind: Any, config: Any, dtype: str) -> Any:
        """Every job builds the model, and a CPU takes minutes to draw billions of weights."""
        before = torch.get_default_dtype()
        torch.set_default_dtype(getattr(torch, self.subject.dtype or "", None) or config.dtype or before)
        try:
            with torch.device(self.subject.device):
                drawn = kind(copy.deepcopy(config)).state_dict()
        finally:
            torch.set_default_dtype(before)
        # transformers loads on the CPU, so it gets stand-ins that take no memory, and tells each dtype.
        hollow = {
            name: torch.zeros((), dtype=each.dtype, device="cpu").expand(each.shape)
            for name, each in drawn.items()
        }
        model = from_state(kind, config, hollow, dtype)[0]
        for name, tensor in model.state_dict(keep_vars=True).items():
            tensor.data = drawn[name].to(tensor.dtype)
        return model

    def draw(self, model: nn.Module) -> Inputs:
        config: Any = model.config
        accepted = inspect.signature(model.forward).parameters
        inputs = {str(model.main_input_name): main_input(model, self.sizes)}
        if "input_ids" in inputs and "attention_mask" in accepted:
            inputs["attention_mask"] = _padding_mask(*inputs["input_ids"].shape)
        if config.is_encoder_decoder and "decoder_input_ids" in accepted:
            inputs["decoder_input_ids"] = token_ids(model, self.sizes)
        return (), inputs

    def workload(self, model: nn.Module) -> Workload | None:
        if (shapes := self.subject.generate) is None:
            return None
        # The prompt leaves room for new tokens.
        room = min(shapes.get("context") or [limit_of(model.config) or 2 * TOKENS]) // 2
        usual = {"seq": [min(TOKENS, room)]} if model.main_input_name == "input_ids" else {}
        listed = usual | {name: sizes for name, sizes in shapes.items() if name != "context"}

        def run(model: Any) -> None:
            for sizes in itertools.product(*listed.values()):
                given = main_input(model, dict(zip(listed, sizes, strict=True))).to(model.device)
                mask = {} if given.is_floating_point() else {"attention_mask": torch.ones_like(given)}
                model.generate(given, **mask, max_new_tokens=2, min_new_tokens=2)

        with blamed(f"generate() of {self.name} fails"):
            return record(model, run)


def _padding_mask(batch: int, length: int) -> torch.Tensor:
    """As a tokenizer pads a batch: one row is full, and the others end earlier."""
    lengths = torch.randint((length + 1) // 2, length + 1, (batch, 1))
    lengths[0] = length
    return (torch.arange(length) < lengths).long()
