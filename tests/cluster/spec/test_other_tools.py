"""Specs as people write them who come from Ray Tune, W&B or transformers, or from a template."""

import re

import pytest

import qatune
from cluster.spec.parsing import foreign_names
from cluster.spec.spec import load_spec
from qa_models.readers.registry import READERS
from search_spaces import SpecError
from search_spaces.foreign_syntax import nearest_kind
from tests.support.commands import tiny


@pytest.mark.parametrize(
    ("change", "hint"),
    [
        ("train.lr={loguniform: [1e-5, 1e-2]}", "Did you mean log?"),
        ("train.lr={tune.grid_search: [1e-5, 1e-2]}", "Did you mean choice?"),
        ("train.seed={lograndint: [1, 9]}", "Did you mean log_int?"),
        ("train.lr=tune.loguniform(1e-5, 1e-2)", "Did you mean {log: [low, high]}?"),
        ("train.lr={distribution: log_uniform_values, min: 1e-5, max: 1}", "{log: [1e-05, 1]}?"),
        ("train.lr={distribution: log_uniform, min: -9.21, max: 0}", "{log: [0.0001, 1]}?"),
        ("train.lr={low: 0.1, high: 0.2, log: true}", "{log: [0.1, 0.2]}?"),
        ("train.seed={min: 1, max: 9}", "{int: [1, 9]}?"),
        ("train.lr={values: [0.1, 0.2]}", "{choice: [0.1, 0.2]}?"),
        ("train.warmup_ratio=0.1", "Did you mean warmup_share?"),
        ("train.lr_scheduler_type=cosine", "Did you mean decay?"),
        ("train.scheduler=cosine", "Did you mean decay?"),
        ("train.warmup_steps=0.1", "Did you mean warmup_share?"),
        ("train.warmup=500", "Did you mean warmup_steps?"),
        ("train.Adam-Epsilon=1e-8", "Did you mean eps?"),
        ("train.max_answer_length=30", "Did you mean model.max_answer?"),
        ("model.doc_stride=128", "Did you mean stride? It is the step"),
        ("model.num_hidden_layers=2", "Did you mean blocks? Only pretrained and qanet"),
        ("train.gradient_accumulation_steps=2", "Give the whole batch as train.batch_size"),
        ("search.max_t=9", "Did you mean train.steps?"),
        ("train.metric=f1", "Did you mean search.metric?"),
        ("num_samples=9", "Did you mean search.trials?"),
        ("parameters={}", "Put what is searched under model and train."),
        ("resources.gpu=1", "Did you mean gpus?"),
        ("search.sampler=bayes", "Did you mean guided?"),
        ("search.metric=eval/exact_match", "Did you mean em?"),
        ("train.decay=warmup_stable_decay", "Did you mean wsd?"),
        ("model.name=roberta-base", "`name: pretrained`, with `encoder: roberta-base`?"),
        ("model={model_name_or_path: a/b}", "`name: pretrained`, with `encoder: a/b`?"),
    ],
)
def test_another_tools_name_gets_ours(change, hint):
    with pytest.raises(SpecError, match=re.escape(hint)):
        load_spec(tiny(), [change])


def refusal(value):
    with pytest.raises(SpecError) as caught:
        load_spec(tiny(), [f"train.lr={value}"])
    return str(caught.value)


@pytest.mark.parametrize(
    "value",
    [
        "{space: loguniform, lower: 0.00002, upper: 0.05}",
        "{distrbution: log_uniform_values, min: 1e-5, max: 0.1}",
        "{distribution: inv_log_uniform_values, min: 1e-5, max: 0.1}",
        "{distribution: q_log_uniform_values, min: 8, max: 256, q: 8}",
        "{distribution: uniform, min: 1e-5, max: 0.1, scale: log}",
        "{type: float, low: 1e-5, high: 0.1, log: yes}",
        "{type: int, low: 1, high: 9, log_scale: 1}",
        "{name: loguniform, low: 1e-5, high: 0.1}",
        "{low: 1e-5, high: 0.1, lgo: true}",
        "{lower: 1e-5, upper: 0.1, base: 10}",
        "{FloatDistribution: {low: 1e-5, high: 0.1, log: true}}",
        "{suggest_float: [1e-5, 0.1, log=True]}",
        "{uniform: [1e-5, 0.1, log]}",
        "{uniform_log: [1e-5, 0.1]}",
        "{exp_uniform: [1e-5, 0.1]}",
        "{geom_uniform: [1e-5, 0.1]}",
        "trial.suggest_float('lr', 1e-5, 0.1, log=True)",
        "trial.suggest_int('lr', 1, 9, log = True)",
        "optuna.distributions.FloatDistribution(1e-5, 0.1, True)",
        "tune.uniform(np.log(1e-5), np.log(0.1))",
    ],
)
def test_a_log_range_is_hinted_as_one(value):
    hint = refusal(value).partition("Did you mean")[2]
    assert "log" in hint
    assert not re.search(r"\b(uniform|int)\b", hint)


@pytest.mark.parametrize("name", ["loguniform", "qloguniform", "log_uniform_values", "lograndint"])
def test_no_typo_makes_a_log_range_linear(name):
    for n in range(len(name)):
        head, tail = name[:n], name[n + 1 :]
        for typo in (head + tail, f"{head}x{tail}", head + tail[:1] + name[n] + tail[1:]):
            assert nearest_kind(typo) in ("log", "log_int"), typo


@pytest.mark.parametrize(
    ("value", "hint"),
    [
        ("{unifrom: [0.1, 0.2]}", "mean uniform?"),
        ("{type: float, low: 0.1, high: 0.2, log: false}", "mean {uniform: [0.1, 0.2]}?"),
        ("trial.suggest_float('logit', 0.1, 0.2, log=False)", "mean {uniform: [low, high]}?"),
        ("{low: 0.1, high: 0.2, prior: x}", "mean {log: [0.1, 0.2]} or {uniform: [0.1, 0.2]}?"),
        ("{log: [-5, -2]}", "not -5. Give the values themselves, not their logarithms."),
    ],
)
def test_uniform_is_hinted_alone_only_where_it_is_certain(value, hint):
    assert refusal(value).endswith(hint)


def test_every_suggested_setting_exists():
    spec = load_spec(tiny())
    sections = {key: getattr(spec, key).model_dump() for key in ("data", "search", "resources")}
    known = {f"{section}.{key}" for section in sections for key in sections[section]}
    known |= {f"model.{key}" for config in READERS.values() for key in config.model_fields}
    assert foreign_names._SETTINGS.keys() <= known | set(spec.single().flat()) | set(spec.plain())


@pytest.mark.parametrize("share", ["0.25", "25%", "0,25"])
def test_a_share_may_be_text(share):
    assert load_spec(tiny(data={"validation": share})).data.validation == 0.25


def test_a_file_named_like_a_share_is_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "0.25").touch()
    assert load_spec(tiny(data={"validation": "0.25"})).data.validation == str(tmp_path / "0.25")


def test_numbers_in_quotes_are_numbers():
    quoted = tiny(train={"steps": {"choice": ["9", "10"]}, "lr": {"log": ["1e-3", "0.01"]}})
    plain = tiny(train={"steps": {"choice": [9, 10]}, "lr": {"log": [1e-3, 0.01]}})
    assert load_spec(quoted).plain() == load_spec(plain).plain()


def test_the_plan_shows_close_values_apart():
    plan = qatune.check(tiny(train={"weight_average": {"choice": [0.999, 0.9995, 0.9999]}}))
    assert plan.describe()["train.weight_average"] == "[0.999, 0.9995, 0.9999]"
