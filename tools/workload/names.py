"""From what the user typed to a `Subject`, and from that to its source."""

import itertools
import re
import sys
from pathlib import Path

import torch

from kernelopt.configs.cards import known_card
from kernelopt.configs.settings import Settings
from kernelopt.errors import InputError
from kernelopt.records.subject import Device, Subject
from kernelopt.tools.device.card import refuse_rocm
from kernelopt.tools.workload.sources.factories import Factory, absolute_factory
from kernelopt.tools.workload.sources.files import ModelFile
from kernelopt.tools.workload.sources.huggingface import HuggingFace, absolute_hf
from kernelopt.tools.workload.sources.own_kernel import Standalone, split
from kernelopt.tools.workload.sources.shards import weight_files
from kernelopt.tools.workload.sources.source import PRETRAINED, Source, suggestion
from kernelopt.tools.workload.sources.stashed import PREFIX, Stashed
from kernelopt.tools.workload.sources.vision import Timm, Torchvision

_PREFIXES: dict[str, type[Source]] = {
    "timm:": Timm,
    "hf:": HuggingFace,
    "kernel:": Standalone,
    PREFIX: Stashed,
}
_MOST_LIBRARIES = 8


def source_of(subject: Subject) -> Source:
    name = subject.model
    for prefix, kind in _PREFIXES.items():
        if name.startswith(prefix):
            return kind(subject, name.removeprefix(prefix))
    if name.endswith(".py"):
        return ModelFile(subject, str(Path(name).absolute()))
    return Factory(subject, name) if ":" in name else Torchvision(subject, name.lower())


def _existing_file(text: str, what: str) -> str:
    path = Path(text).expanduser()
    if not path.is_file():
        beside = [file.name for file in path.parent.glob(f"*{path.suffix}")]
        raise InputError(f"There is no {what} {text}.{suggestion(path.name, beside)}")
    return str(path.resolve())


def _absolute_weights(text: str) -> str:
    path = Path(text).expanduser()
    if path.is_dir() and text != PRETRAINED:
        path = path.resolve()
    elif path.is_file() or "/" in text:
        target = Path(_existing_file(text, "weights file"))
        # In the Hub's cache each file links to a blob, which has no suffix and no shards beside it.
        path = target if target.suffix else path.parent.resolve() / path.name
    else:
        return text
    weight_files(path)
    return str(path)


def _absolute_model(text: str) -> str:
    if text.startswith("hf:"):
        return f"hf:{absolute_hf(text.removeprefix('hf:'))}"
    if text.startswith("kernel:"):
        file, launcher = split(text.removeprefix("kernel:"))
        return f"kernel:{_existing_file(file, 'kernel file')}:{launcher}"
    if text.startswith(tuple(_PREFIXES)):
        return text
    if text.endswith(".py"):
        return _existing_file(text, "model file")
    if ":" in text:
        return absolute_factory(text)
    if "/" in text or "." in text:
        hint = f" For a model on the Hugging Face Hub, write hf:{text}." if text.count("/") == 1 else ""
        raise InputError(
            f"'{text}' is not a model file, which ends in .py and defines Model and get_inputs(). "
            f"Saved weights go with --weights.{hint}"
        )
    return text.lower()


def _device(wanted: str) -> Device:
    if wanted == "cpu":
        return "cpu"
    if torch.cuda.is_available():
        return "cuda"
    if wanted == "cuda":
        raise InputError(
            "torch sees no CUDA GPU. `kernelopt doctor` says why; --device cpu runs without one."
        )
    return "cpu"


def subjects_of(settings: Settings) -> list[Subject]:
    """One subject for each combination of `--shapes`, in the order given, or for each call of a stash."""
    if not settings.model or not settings.model.strip():
        raise InputError("No model was named. Pass --model, such as --model resnet50 or --model my_model.py.")
    batches = settings.shapes.get("batch")
    if batches and settings.batch_size and settings.batch_size not in batches:
        raise InputError(f"--batch-size {settings.batch_size} is not among --shapes. Give only one of them.")
    subject = Subject(
        model=_absolute_model(settings.model.strip()),
        device=_device(settings.device),
        card=settings.card and known_card(settings.card).card,
        weights=settings.weights and _absolute_weights(settings.weights),
        inputs=settings.inputs and _existing_file(settings.inputs, "inputs file"),
        **settings.model_dump(
            include={
                "batch_size",
                "dtype",
                "autocast",
                "precision",
                "as_built",
                "seed",
                "matmul_tf32",
                "cudnn_tf32",
            }
        ),
    )
    source = source_of(subject)
    if isinstance(source, HuggingFace):
        sized = {"batch": [settings.batch_size]} if settings.batch_size else {}
        generate = sized | settings.shapes if settings.generate else None
        subject = subject.model_copy(update={"uncached": False, "generate": generate})
    elif settings.generate:
        raise InputError(
            "--generate is for a transformers model that is named as hf:NAME. For any other, give a function "
            "that calls its generate: run=lambda m: m.generate(...), or a factory that returns (model, run)."
        )
    if isinstance(source, Stashed):
        device = _device(source.note.device) if settings.device == "auto" else subject.device
        subject = subject.model_copy(update={"device": device, "as_built": source.note.training})
    if subject.device == "cuda":
        refuse_rocm()
        if subject.card:
            raise InputError("--card names a card to compile for in place of this GPU. Add --device cpu.")
    subjects = [
        subject.model_copy(update={"sizes": dict(zip(settings.shapes, sizes, strict=True))})
        for sizes in itertools.product(*settings.shapes.values())
    ]
    source_of(subjects[0]).check()
    outline = source.note.outline if isinstance(source, Stashed) else None
    return outline.subjects(subjects[0], settings.shapes) if outline else subjects


def subject_of(settings: Settings) -> Subject:
    """The subject at the first of its shapes. Runs none of the user's code and makes no CUDA context."""
    return subjects_of(settings)[0]


def may_have_calls(subject: Subject) -> bool:
    """Whether only a job can tell the run's subjects, by running a function that uses the model."""
    return subject.generate is not None or isinstance(source_of(subject), Factory)


def short_name(subject: Subject) -> str:
    """A name for folders and headings, free of paths."""
    source = source_of(subject)
    if isinstance(source, Stashed):
        name = source.note.name
    elif isinstance(source, Factory):
        name = f"{Path(source.place).stem if source.is_file else source.module_name}.{source.factory}"
    else:
        name = Path(source.name).name.removesuffix(".py")
    return re.sub(r"[^\w.-]+", "-", name).strip(".") or "model"


def card_number(subject: Subject) -> int:
    """Which of this process's GPUs the workers use: a live model's own, and otherwise the first."""
    source = source_of(subject)
    card = source.note.card if isinstance(source, Stashed) and subject.device == "cuda" else 0
    # A paused run may go on where there are fewer cards.
    return card if card and card < torch.cuda.device_count() else 0


def prefetch(subject: Subject) -> None:
    """Downloads what building needs, which a worker without a network could not."""
    source_of(subject).prefetch()


def readable(subject: Subject) -> list[Path]:
    """The folders and files that a sandboxed worker needs in order to build the subject."""
    files = [Path(name) for name in (subject.weights, subject.inputs) if name and Path(name).is_absolute()]
    if subject.weights and Path(subject.weights) in files:
        files += weight_files(Path(subject.weights))
    return [path for path in dict.fromkeys([*source_of(subject).readable(), *files]) if path.exists()]


def libraries(subject: Subject) -> list[str]:
    """The slow imports of every job that builds the subject, as far as this process knows them."""
    if not (subject.is_step or isinstance(source_of(subject), HuggingFace)):
        return []
    models = [name for name in list(sys.modules) if re.match(r"transformers\.models\.\w+\.modeling_", name)]
    return ["transformers.modeling_utils", *models[-_MOST_LIBRARIES:]]
