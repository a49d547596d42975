"""The training loop. A search's trials, `train` and `retrain` all run this one."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm

from qa_models import devices
from qa_models.dataset.prepared import PreparedData
from qa_models.inference.answers import (
    answer_all,
    apply_threshold,
    choose_threshold,
    f1_by_question,
    summarise,
)
from qa_models.inference.trained_model import TrainedModel
from qa_models.reader import Reader
from trainables.optim.optimizers import optimizer_tensors, restore_optimizer
from trainables.optim.weight_average import WeightAverage
from trainables.state import question_scores
from trainables.state.causes import Diverged, TooLarge
from trainables.state.config import TrialConfig
from trainables.state.progress import Evaluation, Point, Progress
from trainables.system import heartbeat
from trainables.system.process import peak_gpu_mb, peak_memory_mb, training_process
from trainables.training import data_parallel, health
from trainables.training.async_scalars import AsyncScalars
from trainables.training.deadline import Deadline
from trainables.training.latency import latency_ms
from trainables.training.train_step import TrainStep

_MIN_STEPS_PER_POINT = 10
_MAX_POINTS = 1000


class Trainer(TrainStep):
    """Trains one config. It can be advanced an interval at a time, saved and restored."""

    def __init__(
        self,
        config: TrialConfig,
        data: PreparedData,
        rungs: Sequence[int] = (),
        threads: int = 1,
        gpu: bool = True,
        processes: int = 1,
    ) -> None:
        """It validates after each of `rungs` examples and at the end. `gpu` means "if available".

        Each of the `processes` has `threads`. The extra processes run until
        `data_parallel.stop_workers`.
        """
        device = devices.best_device() if gpu else torch.device("cpu")
        if processes > 1:
            data_parallel.start_workers(processes, device)
        with training_process(threads, device):
            super().__init__(config, data, device, ranks=processes)
        self.threads, train = threads, config.train
        total = train.total_examples(len(self.data.train))
        self.rungs = sorted({rung for rung in rungs if rung < total} | {total})
        decay = train.weight_average
        self.average = WeightAverage(self.reader, decay) if decay else None
        size = sum(parameter.numel() for parameter in self.parameters)
        self.progress = Progress(parameters=size, device=devices.device_name(self.device))
        self.history: list[Point] = []
        self._point_steps = max(_MIN_STEPS_PER_POINT, self.schedule.total_steps // _MAX_POINTS)
        # Since the last point: loss, chance loss, windows, gradient norm, steps.
        self._sums = torch.zeros(5, device=self.device)
        self._scalars = AsyncScalars(self.device)
        # If it is set, the training is shortened as far as that needs, and its schedule with it.
        self.deadline: Deadline | None = None

    @property
    def scored_reader(self) -> Reader:
        """The reader that is validated and saved: the weight average, if that is on."""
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
        with training_process(self.threads, self.device):
            try:
                if self.split.ranks == 1:
                    self._train(began + seconds, lambda _: None)
                else:
                    with data_parallel.connected_workers(self, self.threads) as workers:
                        self._train(began + seconds, workers.broadcast)
                if progress.state == "running" and self._is_at_rung():
                    self._validate(self.rungs[len(progress.evaluations)], began)
            except (RuntimeError, MemoryError) as error:
                if not devices.is_out_of_memory(error):
                    raise
                message = str(error).partition("\n")[0]
                progress.mark_broken(TooLarge(what="example", message=message))
        progress.seconds += time.perf_counter() - began
        progress.batch_parts = self.split.parts
        progress.peak_memory_mb = max(progress.peak_memory_mb, peak_memory_mb())
        progress.peak_gpu_mb = max(progress.peak_gpu_mb, peak_gpu_mb(self.device))

    def _is_at_rung(self) -> bool:
        rung = self.rungs[len(self.progress.evaluations)]
        return self.progress.step >= self.config.train.steps_for(rung)

    def _train(self, until: float, broadcast: Callable[[tuple[int, int]], None]) -> None:
        """Take steps. A GPU runs asynchronously, and is synchronised only when the loop ends."""
        progress, began, cpu_began = self.progress, time.perf_counter(), time.process_time()
        self.reader.train()
        while not self._is_at_rung() and progress.state == "running":
            heartbeat.beat("training")
            broadcast((progress.step + 1, self.schedule.total_steps))
            self._step(progress.step + 1)
            self._process_scalars()
            self._keep_deadline()
            if time.perf_counter() >= until:
                break
        self._scalars.send(progress.step, self._sums)
        self._scalars.wait()
        self._process_scalars()
        progress.train_seconds += time.perf_counter() - began
        progress.cpu_seconds += time.process_time() - cpu_began

    def _keep_deadline(self) -> None:
        step = self.progress.step
        is_last = step == self.schedule.total_steps
        if self.deadline and not is_last and (last := self.deadline.last_step(step)):
            self._end_after(max(last, step + 1))

    def _end_after(self, steps: int) -> None:
        """Move the end of the schedule, and the last rung. It never passes the config's length."""
        train = self.config.train
        examples = min(steps * train.batch_size, train.total_examples(len(self.data.train)))
        self.schedule.total_steps = self.progress.total_steps = train.steps_for(examples)
        passed = [scores.examples for scores in self.progress.evaluations]
        self.rungs = sorted({*passed, *(r for r in self.rungs[:-1] if r < examples), examples})

    def _step(self, step: int) -> None:
        self._sums += self.learn(step)
        if self.average:
            self.average.update(step)
        self.progress.step, self.progress.examples = step, step * self.config.train.batch_size
        if step % self._point_steps == 0 or step in (1, self.schedule.total_steps):
            size = get_total_norm([p.detach() for p in self.parameters], foreach=True)
            self._scalars.send(step, torch.cat([self._sums, size[None]]))
            self._sums *= self._sums[2] == 0  # if no window held its answer, the sums go on
        elif self.device.type == "cpu":  # where it costs nothing to see a divergence at once
            self._scalars.send(step, self._sums)

    def _process_scalars(self) -> None:
        """Check the sums that have reached the host for divergence, and record history points.

        Only the sums of a history point come with the parameter norm.
        """
        for step, (loss, chance, windows, norm, steps, *size) in self._scalars.arrived():
            if self.progress.state != "running":
                continue
            if not math.isfinite(loss + norm):
                self._diverge("The loss or its gradient", step)
            elif size and not math.isfinite(size[0]):
                self._diverge("The loss or the parameter norm", step)
            elif size and windows:
                self._record(
                    Point(
                        step=step,
                        loss=loss / windows,
                        chance=chance / windows,
                        lr=self.schedule.rate(step),
                        gradient_norm=norm / steps,
                        parameter_norm=size[0],
                    )
                )

    def _record(self, point: Point) -> None:
        """Add a point to the history, and end the training if it has collapsed."""
        self.history.append(point)
        train = self.config.train
        if train.stop_on_collapse and (
            cause := health.diagnose(self.history, self.schedule.warmup_steps, train.batch_size)
        ):
            self.progress.mark_broken(cause)

    def _validate(self, rung: int, began: float) -> None:
        heartbeat.pause()
        progress, questions = self.progress, self.data.validation_questions
        reader, model, corpus = self.scored_reader, self.config.model, self.data.validation
        heartbeat.beat("validating")
        with reader.register_forward_pre_hook(lambda *_: heartbeat.beat("validating")):
            answers = answer_all(reader, model, corpus, questions)
            progress.latency_ms = progress.latency_ms or latency_ms(reader, model, self.data)
        heartbeat.pause()
        threshold = choose_threshold(questions, answers)
        answers = apply_threshold(answers, threshold)
        scores = summarise(questions, answers)
        if not math.isfinite(scores["loss"]):
            self._diverge("The validation loss", progress.step)
            return
        seconds = progress.seconds + time.perf_counter() - began
        progress.evaluations.append(
            Evaluation(
                examples=rung, step=progress.step, seconds=seconds, threshold=threshold, **scores
            )
        )
        if rung == self.rungs[-1]:
            progress.question_f1 = question_scores.pack(f1_by_question(questions, answers))
            progress.complete()

    def _diverge(self, what: str, step: int) -> None:
        self.progress.mark_broken(Diverged(what=what, step=step, lr=self.schedule.rate(step)))

    def report(self) -> dict[str, Any]:
        """The progress and the history, as JSON."""
        history = [point.model_dump() for point in self.history]
        return {"progress": self.progress.model_dump(), "history": history}

    def snapshot(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """All that `restore` needs, as tensors and JSON.

        A complete training needs no optimiser, and frozen weights are in the base model.
        """
        goes_on, frozen = self.progress.state != "completed", self.reader.frozen_names()
        parts = {
            "reader": self.reader.state_dict(),
            "average": self.average.reader.state_dict() if self.average else {},
            "optimizer": optimizer_tensors(self.optimizer) if goes_on else {},
            "loop": {"sums": self._sums},
        }
        tensors = {
            f"{part}/{key}": value.detach().contiguous().to("cpu", copy=True)
            for part, named in parts.items()
            for key, value in named.items()
            if key not in frozen
        }
        return tensors, self.report() | {"scaler": self.scaler.state_dict()}

    def restore(self, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
        def part(name: str) -> dict[str, Tensor]:
            prefix = f"{name}/"
            return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

        built = self.reader.state_dict()
        frozen = {name: built[name] for name in self.reader.frozen_names()}
        self.reader.load_state_dict(frozen | part("reader"))
        if self.average:
            self.average.reader.load_state_dict(frozen | part("average"))
        restore_optimizer(self.optimizer, part("optimizer"))
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        self._sums.copy_(tensors["loop/sums"])
        self.progress = Progress.model_validate(
            state["progress"] | {"device": self.progress.device}
        )
        if self.device.type != "cpu":  # it may now have more of a GPU, or a larger one
            self.progress.batch_parts = 1
        self.split = self.split._replace(parts=self.progress.batch_parts)
        self.history = [Point.model_validate(point) for point in state["history"]]
        if self.progress.total_steps:
            self._end_after(self.progress.total_steps)
        # It may have been saved with other rungs.
        scored = [scores.examples for scores in self.progress.evaluations]
        ahead = (r for r in self.rungs if self.config.train.steps_for(r) >= self.progress.step)
        self.rungs = scored + [rung for rung in ahead if rung > max(scored, default=0)]
