"""Load a Hugging Face checkpoint so that no weight is left random by accident.

transformers initialises whatever it cannot find, and only logs that. Here a wrapper's prefix is
removed from the names, and anything that is still missing is an error, except for a new head.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from qa_models import devices, size_limits
from qa_models.data.files.base_models import import_transformers, quiet_transformers
from qa_models.data.files.local import read_json
from qa_models.errors import InputError

# torch.compile, FSDP and activation checkpointing may wrap any submodule, not only the outermost.
_INNER_WRAPPER = re.compile(r"\b_(orig_mod|fsdp_wrapped_module|checkpoint_wrapped_module)\.")
_ADAPTER = re.compile(r"lora_|ia3_|adapter|base_layer|modules_to_save|prompt_encoder")
_MERGE_ADAPTER = "Merge it into its base model (in PEFT, merge_and_unload), and save that."


def check_files(folder: Path, name: str) -> None:
    """Refuse a folder without whole safetensors files. `name` is what the user called it."""
    if (folder / "adapter_config.json").exists():
        raise InputError(f"{name}: holds an adapter (adapter_config.json). {_MERGE_ADAPTER}")
    paths = sorted(folder.glob("*.safetensors"))
    if not paths:
        raise InputError(
            f"{name}: has no safetensors weights, and qatune loads no pickle. If you trust it, "
            "load it with transformers, write a folder with save_pretrained, and name that."
        )
    for path in paths:
        try:
            safe_open(path, "numpy")
        except (OSError, SafetensorError) as error:
            raise InputError(f"{path}: is damaged ({error}).") from error


def load_network(folder: Path, settings: Any, name: str) -> tuple[Any, list[str]]:
    """The network for question answering, and the names of its head's newly initialised weights."""
    try:
        network, report = _load(folder, settings, name)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        if isinstance(error, InputError) or devices.is_out_of_memory(error):
            raise
        if isinstance(error, ValueError):  # the files were read, and transformers refuses them
            raise InputError(f"{name}: cannot be loaded ({error}).") from error
        raise InputError(f"{name}: model.safetensors is missing or damaged ({error}).") from error
    if adapters := sorted(filter(_ADAPTER.search, report["unexpected_keys"])):
        raise InputError(f"{name}: holds an adapter ({_listed(adapters)}). {_MERGE_ADAPTER}")
    for key, found, wanted in sorted(report["mismatched_keys"]):
        raise InputError(
            f"{name}: its weight {key} has the shape {list(found)}, and config.json implies "
            f"{list(wanted)}. The two files do not belong together."
        )
    # Some architectures build a pooler, which answering never uses.
    missing = sorted(key for key in report["missing_keys"] if ".pooler." not in key)
    if body := [key for key in missing if key.startswith(f"{network.base_model_prefix}.")]:
        unused = sorted(report["unexpected_keys"])
        raise InputError(
            f"{name}: lacks the weights {_listed(body)}, which would be random."
            + (f" It has others that the model does not use: {_listed(unused)}." if unused else "")
        )
    if (folder / "model.json").exists():  # qatune saved it, so it had a head
        require_head(missing, name)
    return network, missing


def require_head(missing: list[str], name: str) -> None:
    if missing:
        raise InputError(
            f"{name}: is not trained to answer: it lacks the weights of the answer head "
            f"({_listed(missing)}). Train it, as a model.encoder."
        )


@quiet_transformers()
def _load(folder: Path, settings: Any, name: str) -> tuple[Any, dict[str, Any]]:
    auto_model = import_transformers().AutoModelForQuestionAnswering
    skeleton = size_limits.build_skeleton(lambda: auto_model.from_config(settings))
    paths, count = _weight_files(folder), size_limits.count_parameters(skeleton)
    size_limits.check_parameters(
        folder / "config.json", count, size_limits.MAX_ENCODER_PARAMETERS, paths
    )
    stored = [key for path in paths for key in safe_open(path, "numpy").keys()]  # noqa: SIM118
    renamed = _unwrapped_names(stored, skeleton, name)
    weights = None
    if renamed:
        weights = {renamed.get(k, k): v for path in paths for k, v in load_file(path).items()}
    return type(skeleton).from_pretrained(
        None if weights else folder,
        state_dict=weights,
        config=settings,
        use_safetensors=True,
        dtype=torch.float32,
        use_kernels=False,  # or on a GPU, transformers may fetch code from the Hub and run it
        ignore_mismatched_sizes=True,  # so that they are reported, by name
        output_loading_info=True,
    )


def _weight_files(folder: Path) -> list[Path]:
    whole, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if whole.exists() or not index.exists():
        return [whole]
    described = read_json(index)
    shards = described.get("weight_map") if isinstance(described, dict) else None
    if not isinstance(shards, dict):
        raise InputError(f"{index}: is damaged (it has no weight_map).")
    return sorted({folder / Path(str(shard)).name for shard in shards.values()})


def _unwrapped_names(stored: list[str], skeleton: Any, name: str) -> dict[str, str]:
    """The network's own name for each weight that was saved from inside a wrapper.

    The prefix is whatever precedes the name of the encoder's first weight, so any wrapper will do.
    """
    base = f"{skeleton.base_model_prefix}."
    names = {key: _INNER_WRAPPER.sub("", key) for key in stored}
    first, _ = next(skeleton.base_model.named_parameters())
    if not {first, base + first} & set(names.values()):
        prefix = _prefix(first, names.values(), name)
        for key, plain in names.items():
            if prefix and plain.startswith(prefix):
                names[key] = base + plain.removeprefix(prefix)
    for wanted in skeleton.state_dict():
        if not wanted.startswith(base) and wanted not in names.values():
            outside = [plain for plain in names.values() if not plain.startswith(base)]
            wrapped = _prefix(wanted, outside, name) + wanted
            names |= {key: wanted for key, plain in names.items() if plain == wrapped}
    return {key: plain for key, plain in names.items() if key != plain}


def _prefix(wanted: str, stored: Iterable[str], name: str) -> str:
    found = sorted(key for key in stored if key.endswith(f".{wanted}"))
    if len(found) > 1:
        raise InputError(
            f"{name}: holds the weights of several models ({_listed(found)}). Save the one you "
            "want with save_pretrained."
        )
    return found[0].removesuffix(wanted) if found else ""


def _listed(keys: list[str]) -> str:
    return ", ".join(keys[:2]) + (f" and {len(keys) - 2:,} more" if len(keys) > 2 else "")
