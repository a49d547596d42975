"""The training loop. A search's trials, `train` and `retrain` all run this one."""

import math
import time
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from qa_models import devices
from qa_models.answering import abstaining, answer_all, choose_threshold, summarise
from qa_models.data.order import TrainingOrder
from qa_models.data.prepared import PreparedData
from qa_models.reader import Reader
from qa_models.trained import TrainedModel, load_reader
from trainables import health, pulse
from trainables.averaging import WeightAverage
from trainables.causes import Diverged, TooLarge
from trainables.config import TrialConfig
from trainables.gradients import accumulate
from trainables.optimizers import build_optimizer, optimizer_tensors, restore_optimizer
from trainables.process import peak_gpu_mb, peak_memory_mb, training_process
from trainables.progress import Evaluation, Point, Progress
from trainables.schedules import Schedule

_POINT_STEPS = 10
_MOST_POINTS = 1000


def initial_reader(config: TrialConfig, data: PreparedData) -> Reader:
    if start := PreparedData(data.folder, config.start).start:
        return load_reader(config.model, start)
    return config.model.build(data.summary["vector_width"])


class Training:
    """One config's training, which can be advanced a piece at a time, saved and restored."""

    def __init__(
        self,
        config: TrialConfig,
        data: PreparedData,
        rungs: Sequence[int] = (),
        threads: int = 1,
        gpu: bool = True,
    ) -> None:
        """Validates after each of `rungs` examples and at the end. `gpu` means if there is one."""
        data = PreparedData(data.folder, config.start) if config.start else data
        self.config, self.data, self.threads = config, data, threads
        self.device = devices.best_device() if gpu else torch.device("cpu")
        train = config.train
        total = train.total_examples(len(data.train))
        self.rungs = sorted({rung for rung in rungs if rung < total} | {total})
        self.order = TrainingOrder(data.train, train.batch_size, config.model.window, train.seed)
        with training_process(threads, self.device):
            self._seed(0)
            self.reader = initial_reader(config, data).to(self.device)
        self.schedule = Schedule(train, train.steps_for(total), config.model.width(self.reader))
        self.parameters = list(self.reader.parameters())
        self.optimizer = build_optimizer(self.reader, train)
        self.scaler = torch.amp.GradScaler(enabled=devices.half_type(self.device) == torch.float16)
        decay = train.weight_average
        self.average = WeightAverage(self.reader, decay) if decay else None
        size = sum(parameter.numel() for parameter in self.parameters)
        self.progress = Progress(parameters=size, device=devices.device_name(self.device))
        self.history: list[Point] = []
        self._point_steps = max(_POINT_STEPS, self.schedule.total_steps // _MOST_POINTS)
        # Since the last point: loss, chance loss, windows, gradient norm, steps.
        self._sums = torch.zeros(5, device=self.device)

    @property
    def scored_reader(self) -> Reader:
        return self.average.reader if self.average else self.reader

    @property
    def threshold(self) -> float | None:
        return self.progress.evaluations[-1].threshold

    def model(self) -> TrainedModel:
        vocabulary = self.data.vocabulary()
        return TrainedModel(self.config.model, self.scored_reader, vocabulary, self.threshold)

    def advance(self, seconds: float = math.inf) -> None:
        """Train up to the next rung and validate, or stop sooner once `seconds` have passed."""
        progress, began = self.progress, time.perf_counter()
        rung = self.rungs[len(progress.evaluations)]
        last_step = self.config.train.steps_for(rung)
        with training_process(self.threads, self.device):
            try:
                self._train(last_step, began + seconds)
                if progress.state == "running" and progress.step == last_step:
                    self._validate(rung, began)
            except (RuntimeError, MemoryError) as error:
                if not devices.is_out_of_memory(error):
                    raise
                message = str(error).partition("\n")[0]
                progress.break_down(TooLarge(what="example", message=message))
        progress.seconds += time.perf_counter() - began
        progress.peak_memory_mb = max(progress.peak_memory_mb, peak_memory_mb())
        progress.peak_gpu_mb = max(progress.peak_gpu_mb, peak_gpu_mb(self.device))

    def _train(self, last_step: int, deadline: float) -> None:
        progress, began, cpu_began = self.progress, time.perf_counter(), time.process_time()
        ends = (1, self.schedule.total_steps)
        self.reader.train()
        while progress.step < last_step and progress.state == "running":
            pulse.beat("training")
            self._step()
            # Reading a GPU's loss would make it wait, so there it is read a few steps late.
            looks = self.device.type == "cpu" or progress.step % _POINT_STEPS == 0
            if (looks or progress.step == last_step) and not self._sums.isfinite().all():
                self._diverge("The loss or its gradient")
            elif progress.step % self._point_steps == 0 or progress.step in ends:
                self._record()
            if time.perf_counter() >= deadline:
                break
        progress.train_seconds += time.perf_counter() - began
        progress.cpu_seconds += time.process_time() - cpu_began

    def _step(self) -> None:
        train, step = self.config.train, self.progress.step + 1
        self._seed(step)
        totals = accumulate(self, *self.order.at(step - 1))
        self.scaler.unscale_(self.optimizer)
        norm = get_total_norm([p.grad for p in self.parameters if p.grad is not None], foreach=True)
        if train.clip:
            clip_grads_with_norm_(self.parameters, train.clip, norm, foreach=True)
        for group in self.optimizer.param_groups:
            group["lr"] = self.schedule.rate(step) * group.get("lr_scale", 1.0)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        if self.average:
            self.average.update(step)
        if (
            self.scaler.is_enabled()
        ):  # it overflows on purpose to find its scale, and skips the step
            norm = norm.nan_to_num(0, 0, 0)
        self._sums += torch.cat([totals, torch.stack([norm, torch.ones_like(norm)])])
        self.progress.step, self.progress.examples = step, step * train.batch_size

    def _seed(self, step: int) -> None:
        """Randomness depends only on the seed and the step, so a checkpoint need not hold it."""
        seed = (self.config.train.seed * 0x9E3779B1 + step) % 2**63
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _record(self) -> None:
        loss, chance, windows, norm, steps = self._sums.tolist()
        size = float(get_total_norm([p.detach() for p in self.parameters]))
        if not math.isfinite(size + loss + norm):
            return self._diverge("The loss or the parameter norm")
        if not windows:  # none held its answer, so wait for the next point
            return None
        self._sums.zero_()
        step, train = self.progress.step, self.config.train
        self.history.append(
            Point(
                step=step,
                loss=loss / windows,
                chance=chance / windows,
                lr=self.schedule.rate(step),
                gradient_norm=norm / steps,
                parameter_norm=size,
            )
        )
        if train.stop_on_collapse and (
            cause := health.diagnose(self.history, self.schedule.warmup_steps, train.batch_size)
        ):
            self.progress.break_down(cause)
        return None

    def _validate(self, rung: int, began: float) -> None:
        pulse.rest()
        progress, questions = self.progress, self.data.validation_questions
        reader, corpus = self.scored_reader, self.data.validation
        pulse.beat("validating")
        with reader.register_forward_pre_hook(lambda *_: pulse.beat("validating")):
            answers = answer_all(reader, self.config.model, corpus, questions)
        pulse.rest()
        threshold = choose_threshold(questions, answers)
        scores = summarise(questions, abstaining(answers, threshold))
        if not math.isfinite(scores["loss"]):
            return self._diverge("The validation loss")
        seconds = progress.seconds + time.perf_counter() - began
        progress.evaluations.append(
            Evaluation(
                examples=rung, step=progress.step, seconds=seconds, threshold=threshold, **scores
            )
        )
        return progress.complete() if rung == self.rungs[-1] else None

    def _diverge(self, what: str) -> None:
        step = self.progress.step
        self.progress.break_down(Diverged(what=what, step=step, lr=self.schedule.rate(step)))

    def report(self) -> dict[str, Any]:
        """The progress and the history, as JSON."""
        history = [point.model_dump() for point in self.history]
        return {"progress": self.progress.model_dump(), "history": history}

    def snapshot(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """All that `restore` needs, as tensors and JSON."""
        parts = {
            "reader": self.reader.state_dict(),
            "average": self.average.reader.state_dict() if self.average else {},
            "optimizer": optimizer_tensors(self.optimizer),
            "loop": {"sums": self._sums},
        }
        tensors = {
            f"{part}/{key}": value.detach().cpu().contiguous().clone()
            for part, named in parts.items()
            for key, value in named.items()
        }
        return tensors, self.report() | {"scaler": self.scaler.state_dict()}

    def restore(self, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
        def part(name: str) -> dict[str, Tensor]:
            prefix = f"{name}/"
            return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

        self.reader.load_state_dict(part("reader"))
        if self.average:
            self.average.reader.load_state_dict(part("average"))
        restore_optimizer(self.optimizer, part("optimizer"))
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        self._sums.copy_(tensors["loop/sums"])
        self.progress = Progress.model_validate(
            state["progress"] | {"device": self.progress.device}
        )
        self.history = [Point.model_validate(point) for point in state["history"]]
        # It may have been saved with other rungs.
        scored = [scores.examples for scores in self.progress.evaluations]
        ahead = (r for r in self.rungs if self.config.train.steps_for(r) >= self.progress.step)
        self.rungs = scored + [rung for rung in ahead if rung > max(scored, default=0)]
