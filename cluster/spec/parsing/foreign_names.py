"""What Ray Tune, Weights & Biases and transformers call our settings and their values.

The nearest spelling is often the wrong setting: `warmup_ratio` is nearest to `warmup_steps`.
"""

import re

# Our setting, and the others' names for it. A dotted name applies only in that section.
_SETTINGS = {
    "name": "run_name project experiment_name study_name search.name",
    "data.train": "train_file dataset dataset_name train_dataset",
    "data.validation": "validation_file eval_dataset eval dev val valid validation_split test_size",
    "data.validation_limit": "max_eval_samples",
    "data.test": "test_file test_dataset",
    "model.encoder": "model_name_or_path model_name pretrained_model_name_or_path checkpoint",
    "model.hidden_size": "width d_model dim hidden_dim n_embd",
    "model.blocks": "num_hidden_layers num_layers n_layers n_layer",
    "model.heads": "num_attention_heads num_heads n_heads n_head nhead",
    "model.dropout": "hidden_dropout_prob attention_probs_dropout_prob attention_dropout",
    "model.window": "max_seq_length max_seq_len max_length",
    "model.stride": "doc_stride",
    "model.max_answer": "max_answer_length max_answer_len",
    "model.max_question": "max_query_length max_question_len max_question_length",
    "model.layer_decay": "layerwise_lr_decay layerwise_learning_rate_decay llrd",
    "train.lr": "learning_rate",
    "train.batch_size": "per_device_train_batch_size per_gpu_train_batch_size train_batch_size",
    "train.epochs": "num_train_epochs num_epochs max_epochs n_epochs",
    "train.steps": "max_steps num_training_steps max_t max_iter training_iteration",
    "train.warmup_share": "warmup_ratio warmup_proportion warmup_fraction",
    "train.warmup_steps": "num_warmup_steps",
    "train.decay": "lr_scheduler_type lr_scheduler lr_schedule schedule train.scheduler",
    "train.optimizer": "optim optimiser",
    "train.beta1": "adam_beta1 momentum",
    "train.beta2": "adam_beta2",
    "train.eps": "adam_epsilon epsilon",
    "train.clip": "max_grad_norm gradient_clip_val grad_clip",
    "train.weight_average": "ema_decay ema",
    "train.seed": "data_seed random_seed",
    "train.init_from": "resume_from_checkpoint",
    "search.trials": "num_samples n_trials run_cap count max_trials num_trials",
    "search.time": "time_budget_s timeout time_budget",
    "search.metric": "metric_for_best_model objective",
    "search.sampler": "search_alg searcher method",
    "search.scheduler": "early_terminate pruner",
    "search.grace": "grace_period min_iter min_resource",
    "search.reduction": "reduction_factor eta",
    "search.concurrency": "max_concurrent_trials max_concurrent n_jobs",
    "search.first": "points_to_evaluate",
    "search.keep_checkpoints": "num_to_keep keep_checkpoints_num save_total_limit",
    "resources": "resources_per_trial",
    "resources.cpus": "cpu num_cpus cpus_per_trial",
    "resources.gpus": "gpu num_gpus gpus_per_trial n_gpu",
    "search": "tune_config",
    "train": "training_args",
}
_OURS = {name: ours for ours, names in _SETTINGS.items() for name in names.split()}
# Where the same value would mean something else here.
_DIFFERENCES = {
    "doc_stride": "It is the step from one window to the next, and not their overlap.",
    "max_seq_length": "It counts the context's tokens, without the question's.",
    "max_length": "It counts the context's tokens, without the question's.",
    "resume_from_checkpoint": "To go on with an interrupted training, give its command again.",
}
# What to do about those that have no setting here.
_ADVICE = {
    "parameters param_space config": "Put what is searched under model and train.",
    "gradient_accumulation_steps": "Give the whole batch as train.batch_size. One that does not "
    "fit in memory is split by itself.",
    "fp16 bf16": "A GPU uses half precision by itself. For a CPU there is train.cpu_bfloat16.",
    "mode goal direction greater_is_better": "Remove it: search.metric implies its direction.",
    "early_stopping early_stopping_patience": "Remove it: search.scheduler stops weak trials.",
    "deepspeed fsdp": "To train one trial on several GPUs, give resources.gpus.",
    "auto_find_batch_size": "Remove it: a batch that does not fit in memory is split by itself.",
    "output_dir storage_path local_dir": "Give the folder as --out.",
    "eval_steps eval_strategy evaluation_strategy": "Trials are scored at the rungs, which "
    "search.grace and search.reduction set.",
    "version_2_with_negative null_score_diff_threshold": "Remove it: questions without an answer "
    "are noticed, and the threshold is chosen on the validation data.",
    "per_device_eval_batch_size eval_batch_size logging_steps save_steps save_strategy "
    "n_best_size do_train do_eval program command entity time_attr brackets": "Remove it: there is "
    "no need for it.",
}
# For each setting, our values and the others' names for them.
_VALUES = {
    "train.optimizer": {"adamw": "adamw_torch adamw_torch_fused adamw_hf"},
    "train.decay": {
        "constant": "constant_with_warmup none",
        "linear": "polynomial",
        "wsd": "warmup_stable_decay",
    },
    "search.sampler": {
        "guided": "bayes bayesian bayesopt bayesoptsearch",
        "tpe": "optuna optunasearch hyperopt hyperoptsearch tpesampler",
        "random": "basicvariantgenerator variant_generator randomsampler",
    },
    "search.scheduler": {
        "asha": "ashascheduler async_hyperband asynchyperbandscheduler hyperband "
        "hyperbandscheduler successive_halving",
        "none": "fifo fifoscheduler",
    },
    "search.metric": {
        "f1": "eval_f1 val_f1",
        "em": "exact exact_match eval_exact eval_exact_match",
        "loss": "eval_loss val_loss",
    },
}
_VALUES["search.rung_metric"] = _VALUES["search.metric"]


def our_setting(name: str, section: str = "") -> str | None:
    """The dotted key of the setting that another tool calls `name`."""
    return _OURS.get(f"{section}.{_normalise(name)}") or _OURS.get(_normalise(name))


def migration_advice(name: str) -> str:
    """Advice for a user who wrote another tool's setting, or "" if there is none."""
    advice = (text for names, text in _ADVICE.items() if _normalise(name) in names.split())
    return _DIFFERENCES.get(_normalise(name)) or next(advice, "")


def our_value(key: str, value: object) -> str | None:
    """qatune's name for another tool's value of the setting `key`, such as `asha`."""
    found = _VALUES.get(key, {}).items()
    return next((ours for ours, names in found if _normalise(str(value)) in names.split()), None)


def _normalise(name: str) -> str:
    return re.sub(r"[-/ ]", "_", name.lower())
