"""A model's README.md, with the metadata that the Hugging Face Hub reads."""

from typing import Any

import yaml

from cluster.spec.spec import Spec
from cluster.text import markdown
from qa_models.dataset.sources import is_hub_name, name_and_split
from qa_models.readers.registry import READERS
from search_spaces.display import show_exactly
from trainables.state.config import TrialConfig

_TASK = "question-answering"
_SNIPPET = """import qatune

model = qatune.load_model("THIS_FOLDER"{trust})
print(model.answer("When did the mill open?", "The mill opened in 1851.").answer)"""


def model_card(
    spec: Spec,
    config: TrialConfig,
    result: dict[str, Any],
    findings: list[str],
    language: str | None,
    threshold: float | None,
) -> str:
    metadata = yaml.safe_dump(_metadata(spec, config, result, language), sort_keys=False)
    is_own, is_encoder = config.model.name not in READERS, config.model.name == "pretrained"
    again = f"trial {result['trial']} alone" if result.get("averaged") else "it again"
    lines = [
        f"---\n{metadata}---\n\n# {markdown(spec.name)}",
        "",
        f"An extractive question-answering model (`{config.model.name}`, "
        f"{result['parameters']:,} parameters), made with qatune. Its answer is a span of "
        "the context that it is given.",
        "",
        f"- Training data: {_sources(spec, 'train')}, {result['examples']:,} examples",
        f"- Test data: {_sources(spec, 'test')}",
        f"- Started from: {markdown(_name(config.start))}"
        if config.start
        else f"- Word vectors: {_sources(spec, 'vectors')}",
        *(f"- {markdown(finding)}" for finding in findings),
        "",
        "The scores hold for text like the training data. That data's licence may bind the model.",
        "",
        "## Use",
        "",
        f"```python\n{_SNIPPET.format(trust=', trust_code=True' * is_own)}\n```",
        "",
        "```sh",
        'qatune predict THIS_FOLDER --question "..." --context "..."' + " --trust-code" * is_own,
        f"qatune train THIS_FOLDER/spec.yaml --out NEW_FOLDER  # trains {again}",
        "```",
    ]
    if is_encoder:
        lines += ["", "`transformers` loads it too, with `AutoModelForQuestionAnswering`."]
    if is_encoder and threshold is not None:
        lines[-1] += f" There, pass a `null_score_diff_threshold` of {-threshold:.4g}."
    lines += ["", "## Hyperparameters", "", "| Setting | Value |", "|---|---|"]
    for key, value in config.identity():
        if value is not None:
            shown = _name(value) if isinstance(value, str) else show_exactly(value)
            lines.append(f"| `{key}` | {markdown(shown)} |")
    return "\n".join(lines) + "\n"


def _metadata(
    spec: Spec, config: TrialConfig, result: dict[str, Any], language: str | None
) -> dict[str, Any]:
    names = (name_and_split(source)[0] for source in spec.data.paths()["train"])
    found: dict[str, Any] = {
        "pipeline_tag": _TASK,
        "library_name": "transformers" if config.model.name == "pretrained" else "qatune",
        "base_model": None if config.start.startswith("/") else config.start,
        "language": language,
        "datasets": list(filter(is_hub_name, names)),
        "metrics": ["exact_match", "f1"],
    }
    # Validation chose the model, so only a test score is put up for comparison.
    if scores := result["test"]:
        name = ", ".join(map(_name, spec.data.paths()["test"]))
        metrics = {"exact_match": scores["em"], "f1": scores["f1"]}
        tested = {
            "task": {"type": _TASK},
            "dataset": {"name": name, "type": name},
            "metrics": [
                {"type": kind, "value": round(value, 2)} for kind, value in metrics.items()
            ],
        }
        found["model-index"] = [{"name": spec.name, "results": [tested]}]
    return {key: value for key, value in found.items() if value}


def _sources(spec: Spec, role: str) -> str:
    return markdown(", ".join(map(_name, spec.data.paths().get(role, ["none"]))))


def _name(source: str) -> str:
    """A card may be published, so it has a local file's name and not its path."""
    return source.rpartition("/")[2] if source.startswith("/") else source
